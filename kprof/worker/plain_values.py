"""Work out the constants and paths at the top of a module, without running any of its code."""

from __future__ import annotations

import ast
import os
import pathlib
import sys

_MODULES = {"os": os, "os.path": os.path, "pathlib": pathlib, "sys": sys}
# All that these lead to only computes a value.
_ATTRIBUTES = {
    *("path", "join", "dirname", "abspath", "realpath", "normpath", "pardir", "getcwd"),
    *("Path", "parent", "parents", "resolve", "absolute", "cwd", "as_posix"),
}
_NODES = (
    *(ast.Constant, ast.Name, ast.Load, ast.Tuple, ast.Call, ast.Subscript),
    *(ast.BinOp, ast.operator, ast.UnaryOp, ast.USub, ast.Compare, ast.NotIn),
)


class UnknownValueError(Exception):
    """Only running the program would tell."""


class PlainValues:
    """The names that a module has bound so far, as far as their values are known."""

    def __init__(self, file: str) -> None:
        self._names: dict[str, object] = {"__file__": file, "str": str}

    def of(self, expression: ast.expr) -> object:
        for node in ast.walk(expression):
            if not isinstance(node, _NODES) and getattr(node, "attr", None) not in _ATTRIBUTES:
                raise UnknownValueError
        try:
            code = compile(ast.Expression(expression), "<plain>", "eval")
            return eval(code, {"__builtins__": {}}, self._names)
        except Exception:
            raise UnknownValueError from None

    def assign(self, name: str, expression: ast.expr) -> None:
        self._names[name] = self.of(expression)

    def bind(self, alias: ast.alias, module: str | None = None) -> None:
        """Note `import ALIAS`, or `from MODULE import ALIAS`."""
        name = alias.asname or alias.name.partition(".")[0]
        self._names.pop(name, None)
        if name == "*":
            self._names.clear()
        elif module is None and alias.name in _MODULES:
            self._names[name] = _MODULES[alias.name if alias.asname else name]
        elif module in _MODULES and alias.name in _ATTRIBUTES & {*dir(_MODULES[module])}:
            self._names[name] = getattr(_MODULES[module], alias.name)
