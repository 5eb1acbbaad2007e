"""The `[table]` section of a sweep file, as it is written."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from lowres.core.settings.loading import Settings
from lowres.core.settings.sections import Count
from lowres.data.corpora.subsets import format_size, parse_size
from lowres.store.identity import Decoding

RowName = Any  # a number from 1, or a label; `find_row` checks it
Seed = Annotated[int, Field(ge=0, lt=2**32, strict=True)]
MAX_SAMPLES = 1000
NOT_IN_LABEL = re.compile(r"[^A-Za-z0-9:._-]+")


class RowSettings(Settings):
    label: str = ""
    latex_label: str = ""
    recipe: str = ""
    recipe_by_size: dict[str, str] = Field(default_factory=dict)
    study: str = ""
    network: Literal["transformer", "rnn"] | None = None
    set: dict[str, Any] = Field(default_factory=dict)
    decoding: dict[str, Any] = Field(default_factory=dict)
    ensemble: tuple[RowName, ...] = ()
    translations: Any = None
    published: dict[str, Annotated[float, Field(strict=True)]] = Field(default_factory=dict)

    @field_validator("ensemble", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return value if isinstance(value, list | tuple) else [value]

    @field_validator("translations")
    @classmethod
    def _names_files(cls, value: Any) -> Any:
        names = value.values() if isinstance(value, dict) else [value]
        if not value or not all(isinstance(name, str) for name in names):
            raise ValueError('give a file, or one for each corpus, as in {first = "a.txt", second = "b.txt"}')
        return value


class PublishedSettings(Settings):
    source: str
    metric: str = "bleu"
    note: str = ""


class TableSettings(Settings):
    sizes: list[Any] = Field(default=["full"], min_length=1)
    samples: list[Count] = Field(default=[1], min_length=1, max_length=MAX_SAMPLES)
    seed: Seed | None = None
    seeds: list[Seed] = Field(default=[], max_length=MAX_SAMPLES)
    mode: Literal["cumulative", "independent", "leave-one-out"] = "cumulative"
    metrics: list[str] = Field(default=["bleu"], min_length=1, alias="metric")
    split: Literal["test", "valid"] = "test"
    baseline: RowName = None
    decoding: Decoding = Decoding()
    published: PublishedSettings | None = None
    label: str = ""
    rows: Annotated[list[RowSettings], Field(min_length=1)]

    @property
    def metric(self) -> str:
        return self.metrics[0]

    @field_validator("metrics", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return value if isinstance(value, list) else [value]

    @field_validator("sizes", "samples", "seeds", "metrics")
    @classmethod
    def _once_each(cls, values: list[Any], info: ValidationInfo) -> list[Any]:
        values = [size_name(size) for size in values] if info.field_name == "sizes" else values
        if repeated := [value for index, value in enumerate(values) if value in values[:index]]:
            raise ValueError(f"{repeated[0]} is listed twice")
        return values

    @field_validator("label")
    @classmethod
    def _fits_latex(cls, label: str) -> str:
        if NOT_IN_LABEL.search(label):
            raise ValueError("it is the key of LaTeX's \\label, such as tab:main, so use letters, digits and : . _ -")
        return label

    @model_validator(mode="after")
    def _one_kind_of_replicate(self) -> Self:
        if self.seeds and self.seed is not None:
            raise ValueError("give seed or seeds, not both")
        if self.seeds and len(self.samples) > 1:
            raise ValueError("seeds repeat the runs on one sample; several samples already have a seed each")
        return self


def size_name(size: Any) -> str:
    """One spelling for 5000, "5,000" and "5K"."""
    return format_size(parse_size(size))
