"""The options of beam search."""

from dataclasses import asdict, dataclass
from typing import Annotated, Literal

from cyclopts import Parameter

from lowres.core.settings.loading import validate
from lowres.store.identity import Decoding


@Parameter(name="*", group="Search")
@dataclass(frozen=True, kw_only=True)
class Search:
    beam: Annotated[int, Parameter(help="Hypotheses kept at each step.")] = 5
    length_penalty: Annotated[float, Parameter(help="Exponent of the length that divides a score.")] = 1.0
    length_form: Annotated[Literal["plain", "gnmt"], Parameter(help="That length: L, or (5 + L) / 6.")] = "plain"
    coverage_penalty: Annotated[float, Parameter(help="Weight of GNMT's coverage penalty.")] = 0.0
    replace_unknown: Annotated[bool, Parameter(help="Copy the attended source word for each unknown one.")] = False

    def decoding(self) -> Decoding:
        return validate(Decoding, asdict(self))


DEFAULT_SEARCH = Search()
