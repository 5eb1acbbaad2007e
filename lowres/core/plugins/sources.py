"""Users' own code: its text, which is what ids hash and workers run, and the classes in it. No torch here."""

import ast
import hashlib
import importlib.util
import inspect
import linecache
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Self, TypeVar

from pydantic import BaseModel, ConfigDict, PrivateAttr

from lowres.core.errors import InputError, LowresError
from lowres.core.plugins.cells import Cell

MAX_BYTES = 1_000_000  # every record of a run holds the text
_loading: set[str] = set()


class PluginFailed(LowresError):
    """A user's code raised. The message holds its traceback, and says nothing about the run's settings."""


class Plugin:
    """Base of the classes that users subclass."""

    defined_in: ClassVar[Cell | None] = None
    """Where a class of a script, a notebook or a function was written. A module's class has its file instead."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        in_module = cls.__module__ not in ("__main__", "__mp_main__") and "<locals>" not in cls.__qualname__
        has_file = in_module and hasattr(sys.modules.get(cls.__module__), "__file__")
        cls.defined_in = None if has_file else Cell.of_caller()

    @classmethod
    def check_definition(cls) -> None:
        """Raise InputError for a mistake that shows without calling any of its methods."""


PluginT = TypeVar("PluginT", bound=Plugin)
Named = str | Path | type[Plugin]
"""How a user names plug-ins: a Python file, or one class."""


def plugin_name(plugin: type) -> str:
    """The class's name in snake case: `drop_head` for DropHead, and `kl_penalty` for KLPenalty."""
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", plugin.__name__).lower()


class Source(BaseModel):
    """The text of a plug-in. Only one that the user named can run; one that was read from a record never does.

    That permission is pickled, so it reaches workers, and is never part of JSON.
    """

    model_config = ConfigDict(frozen=True)

    file: str
    """The file's name without its folder, or empty for a class from a script or a notebook."""
    text: str
    _origin: str | None = PrivateAttr(default=None)

    @classmethod
    def read(cls, path: str | Path) -> Self:
        path = Path(path).expanduser()
        if not path.is_file():
            raise InputError(f"the plug-in {path} is not a file")
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"the plug-in {path} has more than {MAX_BYTES:,} bytes, but every run keeps its text")
        try:
            text = importlib.util.decode_source(path.read_bytes())  # the same with any line ends, and with a BOM
        except (SyntaxError, UnicodeDecodeError):
            raise InputError(f"the plug-in {path} is not UTF-8 text; save it as UTF-8") from None
        return cls._named(path.name, text, str(path))

    @classmethod
    def of(cls, plugin: type[Plugin]) -> Self:
        """The file of an imported class, or else the class with what it needs from its cell or script."""
        if plugin.defined_in is None:
            return cls.read(inspect.getfile(plugin))
        return cls._named("", plugin.defined_in.text_of(plugin.__name__), f"<plug-in {plugin.__name__}>")

    @classmethod
    def _named(cls, file: str, text: str, origin: str) -> Self:
        try:
            tree = ast.parse(text, origin)
        except (SyntaxError, ValueError) as error:
            raise InputError(f"the plug-in {origin} is not valid Python: {error}") from None
        _refuse_own_modules(tree, origin)
        source = cls(file=file, text=text)
        source._origin = origin
        return source

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.text.encode()).hexdigest()

    @property
    def may_run(self) -> bool:
        return self._origin is not None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Source) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def module(self, anew: bool = False) -> ModuleType:
        """Run the text: once in a process, or `anew`. The file may have changed since, and is not read again."""
        if self._origin is None:
            raise InputError(
                f"the plug-in {self.file or 'of this recipe'} is known only from a record, whose code lowres never "
                "runs; name its file with --plugin"
            )
        name = f"lowres_plugin_{self.digest[:16]}"
        if name in _loading:
            raise InputError(
                f"the plug-in {self._origin} uses itself while it loads; "
                'put those lines under `if __name__ == "__main__":`, or into another file'
            )
        if name in sys.modules and not anew:
            return sys.modules[name]
        module = ModuleType(name)
        module.__file__ = self._origin
        linecache.cache[self._origin] = (len(self.text), None, self.text.splitlines(keepends=True), self._origin)
        sys.modules.setdefault(name, module)
        _loading.add(name)
        try:
            with own_traceback(self._origin):
                exec(compile(self.text, self._origin, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
        finally:
            _loading.remove(name)
        return module

    def classes(self, base: type[PluginT], anew: bool = False) -> dict[str, type[PluginT]]:
        """The subclasses of `base` that the text defines, by `plugin_name`. A leading underscore hides one."""
        module = self.module(anew)
        return {
            plugin_name(value): value
            for value in vars(module).values()
            if isinstance(value, type) and issubclass(value, base)
            if value.__module__ == module.__name__ and not value.__name__.startswith("_")
        }


def load(named: Named) -> list[tuple[Source, type[Plugin]]]:
    """Every plug-in of a file, or the one class, as the captured text defines it."""
    if isinstance(named, type) and issubclass(named, Plugin):
        source = Source.of(named)
        found = [one for one in source.classes(Plugin).values() if one.__name__ == named.__name__]
    elif isinstance(named, str | Path):
        source = Source.read(named)
        found = list(source.classes(Plugin).values())
    else:
        raise InputError(
            f"a plug-in is a Python file or a subclass of lowres.Regularizer or lowres.Metric, not {named!r}"
        )
    if not found:
        raise InputError(f"{named} defines no plug-in; write a class such as `class Noise(lowres.Regularizer):`")
    for plugin in found:
        plugin.check_definition()
    return [(source, plugin) for plugin in found]


@contextmanager
def own_traceback(what: str) -> Iterator[None]:
    """Around a call into a user's code: turn what it raises into PluginFailed, with the frames from that code on."""
    try:
        yield
    except (LowresError, MemoryError):
        raise
    except Exception as error:
        if isinstance(error, RuntimeError) and re.search("out of memory|can't allocate memory", str(error)):
            raise  # the batch's size is at fault, wherever the memory happened to run out
        frames = error.__traceback__
        while frames and not frames.tb_frame.f_globals.get("__name__", "").startswith("lowres_plugin_"):
            frames = frames.tb_next
        lines = traceback.format_exception(type(error), error, frames)
        raise PluginFailed(f"the plug-in {what} failed:\n{''.join(lines).rstrip()}") from error


def _refuse_own_modules(tree: ast.AST, origin: str) -> None:
    """An edit to a module beside the plug-in would change the computation, and not the id."""
    for node in ast.walk(tree):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            names = ["." * node.level + (node.module or "")]
        for name in names:
            if name.startswith(".") or _is_own_module(name.partition(".")[0], Path(origin).parent):
                raise InputError(
                    f"the plug-in {origin} imports {name}, which is not an installed package, so a run id could not "
                    "cover it; move that code into the plug-in"
                )


def _is_own_module(name: str, beside: Path) -> bool:
    if name == "lowres" or name in sys.stdlib_module_names:
        return False
    spec = None if name == "__main__" else importlib.util.find_spec(name)
    if spec is None:
        return name == "__main__" or (beside / f"{name}.py").exists()
    places = [spec.origin] if spec.origin else spec.submodule_search_locations or []
    return not any({"site-packages", "dist-packages"} & set(Path(place).parts) for place in places)
