"""A class from a notebook cell or a script, as a text that runs on its own without running the rest."""

import ast
import builtins
import inspect
import linecache
import symtable
import sys
import textwrap
from collections import ChainMap
from collections.abc import Iterator
from dataclasses import dataclass
from types import ModuleType
from typing import Any, Self

from lowres.core.errors import InputError

_Definition = ast.ClassDef | ast.FunctionDef


@dataclass(frozen=True)
class Cell:
    file: str
    lines: list[str]
    line: int
    """Of the class statement."""
    names: ChainMap[str, Any]

    @classmethod
    def of_caller(cls) -> Self:
        """Call it from `__init_subclass__`. Notebooks put their cells in `linecache`, though `inspect` finds none."""
        frame = sys._getframe(1)  # noqa: SLF001 (documented, despite its name)
        while frame.f_back and frame.f_code.co_name in ("__init_subclass__", "__new__"):
            frame = frame.f_back
        linecache.checkcache(frame.f_code.co_filename)
        lines = linecache.getlines(frame.f_code.co_filename, frame.f_globals)
        return cls(frame.f_code.co_filename, lines, frame.f_lineno, ChainMap(frame.f_locals, frame.f_globals))

    def text_of(self, name: str) -> str:
        """The class, after the imports that it needs and the functions, classes and constants of its own cell."""
        tree = ast.parse("".join(self.lines))
        classes = [node for node in ast.walk(tree) if isinstance(node, ast.ClassDef) and node.name == name]
        own = next((node for node in classes if _first_line(node) <= self.line <= (node.end_lineno or 0)), None)
        if own is None:
            raise InputError(f"Python has kept no source of the class {name}; put it in a file or a notebook cell")
        imports, statements, seen, waiting = set(), [], {name}, list[ast.stmt]([own])
        while waiting:
            statements.append(waiting.pop())
            for used in sorted(set(_globals_of(symtable.symtable(self._text(statements[-1]), name, "exec"))) - seen):
                seen.add(used)
                if used not in self.names and hasattr(builtins, used):
                    continue
                if definition := self._definition(tree, used):
                    waiting.append(definition)
                elif line := _import_of(used, self.names.get(used)):
                    imports.add(line)
                else:
                    raise InputError(
                        f"{name} reads {used}, whose value a run id could not cover; make it a setting of the class, "
                        "or define it in the same cell as a function, a class or a literal constant"
                    )
        statements.sort(key=lambda node: node.lineno)
        return "\n\n".join(["".join(sorted(imports)), *map(self._text, statements)])

    def _text(self, node: ast.stmt) -> str:
        if not isinstance(node, _Definition):
            return ast.unparse(node) + "\n"
        lines = self.lines[_first_line(node) - 1 : node.end_lineno]
        return textwrap.dedent("".join(lines)).rstrip() + "\n"

    def _definition(self, tree: ast.Module, name: str) -> ast.stmt | None:
        """The statement of this cell that gives `name` the value that it has now."""
        value = self.names.get(name)
        for node in reversed(tree.body):
            if isinstance(node, _Definition) and node.name == name:
                return node if self._is_from_here(value) else None
            targets = node.targets if isinstance(node, ast.Assign) else [getattr(node, "target", None)]
            if isinstance(node, ast.Assign | ast.AnnAssign) and any(getattr(one, "id", "") == name for one in targets):
                try:
                    return node if node.value and repr(ast.literal_eval(node.value)) == repr(value) else None
                except ValueError:
                    return None
        return None

    def _is_from_here(self, value: Any) -> bool:
        """False for a function or a class that a later cell has defined anew."""
        parts = map(inspect.unwrap, vars(value).values() if isinstance(value, type) else [value])
        functions = [part for part in parts if inspect.isfunction(part) and part.__globals__ is self.names.maps[-1]]
        files = {function.__code__.co_filename for function in functions} - {"<string>"}  # a dataclass's methods
        return callable(value) and files <= {self.file}


def _first_line(node: _Definition) -> int:
    return min(one.lineno for one in (node, *node.decorator_list))


def _globals_of(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (one.get_name() for one in table.get_symbols() if one.is_referenced() and one.is_global())
    for child in table.get_children():
        yield from _globals_of(child)


def _import_of(name: str, value: object) -> str | None:
    """The line that gives a module, or a library's class or function, this name."""
    if isinstance(value, ModuleType):
        return f"import {name}\n" if value.__name__ == name else f"import {value.__name__} as {name}\n"
    package = sys.modules["lowres"]
    if name in package.__all__ and getattr(package, name) is value:
        return f"from lowres import {name}\n"
    home, own_name = getattr(value, "__module__", None), getattr(value, "__name__", name)
    if value is None or home == "__main__" or getattr(sys.modules.get(home or ""), own_name, None) is not value:
        return None
    return f"from {home} import {own_name}" + ("\n" if own_name == name else f" as {name}\n")
