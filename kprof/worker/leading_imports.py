"""The imports of libraries that a program makes before any code of its own has run.

Nothing in the program can have changed what these do but for its constant settings of the
environment and of `sys.path`. So they may be made before it starts, with those settings.
"""

from __future__ import annotations

import ast
import contextlib
import importlib.util
import os
import re
import sys
import sysconfig
import warnings
from collections.abc import Iterator
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType

from kprof.worker.plain_values import PlainValues, UnknownValueError

# Setting a variable to a constant has the same effect when the program does it once more.
SETS_VARIABLE = re.compile(r"os\.environ(\['\w+'\] = '[^'\\]*'|\.setdefault\('\w+', '[^'\\]*'\))")
_ADDS_FOLDER = re.compile(r"sys\.path\.(insert\(0, |append\()(.*)\)")
_LIBRARIES = ("torch", "triton", "numpy", "kprof")  # wherever they are
_STANDARD_LIBRARY = sysconfig.get_path("stdlib") + "/"


class _OwnCodeError(Exception):
    """The program's own code begins here, or what happens next cannot be told."""


def leading_imports() -> list[str]:
    """Return the statements in their order, through the program's own modules. None is run.

    The program is the one on Python's command line, and must not have started.
    """
    walk = _Walk()
    endings = _OwnCodeError, UnknownValueError, OSError, ValueError, LookupError, ImportError
    with contextlib.ExitStack() as undo, contextlib.suppress(*endings):
        undo.callback(sys.path.__setitem__, slice(None), list(sys.path))
        if sys.argv[0] != "-m":
            walk.file(sys.argv[0], "")
        elif not _is_library(name := sys.orig_argv[-len(sys.argv)]):
            walk.module(name)
            walk.module(f"{name}.__main__")
    return walk.statements


def added_folders(statements: list[str]) -> list[tuple[str, bool]]:
    """Return each folder that the statements put on `sys.path`, and whether it goes first."""
    added = filter(None, map(_ADDS_FOLDER.fullmatch, statements))
    return [(ast.literal_eval(match[2]), match[1].startswith("insert")) for match in added]


@contextlib.contextmanager
def program_on_path() -> Iterator[None]:
    """Put the folder first that Python is yet to put there."""
    if getattr(sys.flags, "safe_path", False):
        yield
        return
    folder = str(Path.cwd() if sys.argv[0] == "-m" else Path(sys.argv[0]).resolve().parent)
    sys.path.insert(0, folder)
    try:
        yield
    finally:
        sys.path.remove(folder)


def own_modules() -> list[ModuleType]:
    """Return the imported modules that are no library's. Those with no file are among them."""
    return [
        module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType and name.partition(".")[0] not in _LIBRARIES
        if not _is_installed(str(vars(module).get("__file__")))
    ]


def _is_installed(file: str) -> bool:
    """Whether a module's file is an installed package's, or Python's own."""
    return "-packages/" in file or file.startswith(("frozen", _STANDARD_LIBRARY))


class _Walk:
    def __init__(self) -> None:
        self.statements: list[str] = []
        self._specs: dict[str, ModuleSpec] = {}

    def file(self, path: str, package: str) -> None:
        if not Path(path).is_file():  # a pipe can be read only once
            raise _OwnCodeError
        values = PlainValues(os.path.join(Path.cwd(), path))  # noqa: PTH118 - as Python spells it
        for statement in _statements(Path(path).read_bytes()):
            self._statement(statement, package, values)

    def _statement(self, statement: ast.stmt, package: str, values: PlainValues) -> None:
        match statement:
            case ast.Expr(value=ast.Constant()) | ast.ImportFrom(module="__future__"):
                pass
            case ast.Import(names=aliases):
                for alias in aliases:
                    self._import(alias.name, [])
                    values.bind(alias)
            case ast.ImportFrom(module=module, names=aliases, level=level):
                name = importlib.util.resolve_name("." * level + (module or ""), package)
                self._import(name, [alias.name for alias in aliases])
                for alias in aliases:
                    values.bind(alias, name)
            case ast.Assign(targets=[ast.Name(id=name)], value=value) if name[0] != "_":
                values.assign(name, value)  # such as `BLOCK = 128`, which no library can see
            case _ if SETS_VARIABLE.fullmatch(text := ast.unparse(statement)):
                self.statements.append(text)
            case ast.If(test=test, body=body, orelse=[]):
                for inner in body if values.of(test) else ():
                    self._statement(inner, package, values)
            case ast.Expr(
                value=ast.Call(func=ast.Attribute(value=owner, attr=method), args=args, keywords=[])
            ) if values.of(owner) is sys.path:
                self._add_folder(method, [*map(values.of, args)])
            case _:
                raise _OwnCodeError

    def _add_folder(self, method: str, arguments: list[object]) -> None:
        match method, arguments:
            case ("insert", [0, str()]) | ("append", [str()]):
                getattr(sys.path, method)(*arguments)
                self.statements.append(f"sys.path.{method}({', '.join(map(repr, arguments))})")
            case _:
                raise _OwnCodeError

    def module(self, name: str) -> None:
        """Go through one of the program's own modules, after its packages."""
        if name in self._specs:
            return
        if parent := name.rpartition(".")[0]:
            self.module(parent)
        if (spec := self._find(name)) is None or not (spec.origin or ".py").endswith(".py"):
            raise _OwnCodeError
        self._specs[name] = spec
        if spec.origin:
            self.file(spec.origin, spec.parent or "")

    def _import(self, name: str, members: list[str]) -> None:
        if _is_library(name):
            listed = ", ".join(members)
            text = f"from {name} import {listed}" if listed else f"import {name}"
            self.statements += [text] * (text not in self.statements)
            return
        self.module(name)
        for member in members:
            if self._find(f"{name}.{member}"):
                self.module(f"{name}.{member}")

    def _find(self, name: str) -> ModuleSpec | None:
        parent, _, last = name.rpartition(".")
        if not parent:
            return importlib.util.find_spec(name)
        # By its last name alone, as a namespace package would look for its imported parent.
        folders = list(self._specs[parent].submodule_search_locations or ())
        spec = PathFinder.find_spec(last, folders) if folders else None
        if spec is not None:
            spec.submodule_search_locations = list(spec.submodule_search_locations or ()) or None
            spec.name = name
        return spec


def _statements(source: bytes) -> Iterator[ast.stmt]:
    """Yield those before any syntax error, as the next save will probably mend it."""
    lines = source.splitlines(keepends=True)
    while lines:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Python will give them as it compiles the file
                module = ast.parse(text := b"".join(lines))
        except SyntaxError as error:
            del lines[min(error.lineno or 1, len(lines)) - 1 :]
        else:
            yield from module.body
            if text == source:
                return
            break
    if source:
        raise _OwnCodeError


def _is_library(name: str) -> bool:
    package = name.partition(".")[0]
    if package in sys.builtin_module_names or package in sys.modules:
        return True
    if (spec := importlib.util.find_spec(package)) is None:
        return False
    place = spec.origin or next(iter(spec.submodule_search_locations or ()), "")
    if package in _LIBRARIES and spec.submodule_search_locations is not None:
        return True
    return _is_installed(place)
