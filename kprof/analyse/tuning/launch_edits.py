"""Edits that give one launch statement another config, where its constants are literals."""

from __future__ import annotations

import ast
import contextlib
import copy
import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from kprof.analyse.tuning.attempts import Attempt, LaunchAttempts
from kprof.analyse.tuning.candidates import passed_values
from kprof.analyse.tuning.covering import keyword
from kprof.analyse.tuning.formulas import Formulas, as_dims
from kprof.analyse.tuning.space import BLOCK_NAMES
from kprof.read.launch_statement import GRID
from kprof.records.build import Location

Overrides = dict[ast.expr, Any]
Position = tuple[int, int]  # a line from 1, and a column in UTF-8 bytes

_MOST_GRID_LITERALS = 6


class Edit(NamedTuple):
    start: Position
    end: Position
    text: str


class NoPatchError(Exception):
    """The message is a clause that says why."""


class _Launch(NamedTuple):
    formulas: Formulas
    before: Attempt
    after: Attempt


def start_of(node: ast.expr | ast.keyword) -> Position:
    return node.lineno, node.col_offset


def end_of(node: ast.expr | ast.keyword) -> Position:
    return node.end_lineno or node.lineno, node.end_col_offset or 0


class LaunchEditor:
    """Each set of edits is proven by working the statement out again for every launch."""

    def __init__(
        self, site: Location, chosen: Mapping[LaunchAttempts, Attempt], left_out: Collection[str]
    ) -> None:
        self._launches = [
            _Launch(launch.sites[site], launch.before, own) for launch, own in chosen.items()
        ]
        self._formulas = self._launches[0].formulas
        self._statement, self._file = self._formulas.statement, self._formulas.file
        self._parts = set(self._formulas.parts())
        self._names = next(iter(chosen)).held.names
        self._is_op = any(launch.declared for launch in chosen)
        self._wanted: dict[str, Any] = {}
        for launch, attempt in chosen.items():
            candidate, passed = attempt.candidate, passed_values(attempt.build)
            for name in (*launch.changes(attempt.config), *candidate.values, *candidate.shapes):
                spelled = name if name in self._names or attempt.build.block else keyword(name)
                if name not in left_out and name not in BLOCK_NAMES[1:]:
                    self._wanted[spelled] = passed.get(spelled, attempt.config.get(name))

    def edits(self) -> list[Edit]:
        if self._statement.call is None:
            raise NoPatchError("the launch is not written as `kernel[grid](...)`")
        with contextlib.suppress(NoPatchError):
            return self._edits(self._overrides(at_definitions=True))
        return self._edits(self._overrides(at_definitions=False))

    def _overrides(self, *, at_definitions: bool) -> Overrides:
        """The new value of each literal, or else of each argument that is a copy of one."""
        arguments, overrides = self._statement.arguments, Overrides()
        for name, value in self._wanted.items():
            if name in arguments and not self._holds(name, overrides):
                literal = self._literal(arguments[name])
                if literal is None or value is None:
                    raise NoPatchError(f"`{name}` is computed, and not a literal")
                if name == "threads" and not isinstance(literal, ast.Tuple):
                    value = value[0]
                elif isinstance(literal, ast.Tuple):
                    value = value[: len(literal.elts)]
                overrides[literal if at_definitions else arguments[name]] = value
        for name, node in arguments.items():
            is_touched = name in self._wanted or self._formulas.depends(node, overrides)
            if name != GRID and is_touched and not self._holds(name, overrides):
                raise NoPatchError(f"`{name}` would change with it")
        for grid in self._grid_overrides(overrides):
            if self._holds(GRID, overrides | grid):
                return overrides | grid
        raise NoPatchError("its grid does not follow from the constants")

    def _literal(self, node: ast.expr) -> ast.expr | None:
        while definition := self._file.definition(node):
            node = definition
        kinds = (ast.Constant, ast.Tuple, ast.BinOp, ast.operator, ast.Load)
        return node if all(isinstance(part, kinds) for part in ast.walk(node)) else None

    def _holds(self, name: str, overrides: Overrides) -> bool:
        """Whether an argument would have the value that each launch was tried with."""
        node = self._statement.arguments[name]
        is_changed = self._formulas.depends(node, overrides)
        for formulas, _, after in self._launches:
            if name == GRID and not is_changed and not after.is_borrowed and not self._is_op:
                if after.own_grid != after.build.grid:
                    return False
                continue
            wanted = passed_values(after.build).get(name, self._wanted.get(name))
            value = formulas.value(node, overrides, after.build.params)
            # A descriptor's block cannot be worked out, but it follows the tiles' variables.
            if name != "threads" and name in after.candidate.shapes and is_changed:
                continue
            if value is None or wanted not in (value, as_dims(value)):
                return False
        return True

    def _grid_overrides(self, overrides: Overrides) -> Iterator[Overrides]:
        """No change, then the tiles' old values replaced in the grid, then a new literal grid."""
        yield {}
        node, (formulas, before, after) = self._statement.arguments[GRID], self._launches[0]
        old, new = passed_values(before.build), passed_values(after.build)
        pairs = [(old.get(name), new.get(name)) for name in self._wanted if name[:4] != "num_"]
        sides = (
            zip(a[:2], b, strict=False) if isinstance(a, tuple) and b else [(a, b)]
            for a, b in pairs
        )
        pairs = [(a, b) for own in sides for a, b in own if a != b]
        pairs += [(a - 1, b - 1) for a, b in pairs if type(a) is int and type(b) is int and a > 2]
        leaves, waiting = dict[ast.expr, list[Any]](), [node]
        while waiting:
            part = waiting.pop(0)
            value = (
                formulas.value(part, {}, {}) if isinstance(part, (ast.Name, ast.Constant)) else None
            )
            if values := [b for a, b in pairs if a == value and type(value) is int]:
                leaves[part] = values
            elif definition := self._file.definition(part):
                waiting.insert(0, definition)
            elif not isinstance(part, (ast.Attribute, ast.Subscript)):
                waiting[:0] = [p for p in ast.iter_child_nodes(part) if isinstance(p, ast.expr)]
        if 0 < len(leaves) <= _MOST_GRID_LITERALS:
            choices = itertools.product(*([*values, None] for values in leaves.values()))
            # The first literal likeliest belongs to the first tile, and the second to another.
            for chosen in sorted(choices, key=lambda values: -len({*values} - {None})):
                yield {leaf: v for leaf, v in zip(leaves, chosen, strict=True) if v is not None}
        grid = after.build.grid or (1, 1, 1)
        # A divisor may be the product of several tiles.
        blocks, now = math.prod(before.build.grid or ()), math.prod(grid)
        for part in self._file.behind(node):
            if isinstance(part, ast.Constant) and type(part.value) is int and part.value > 1:
                yield {part: max(round(part.value * blocks / now), 1)}
        if isinstance(literal := self._literal(node), ast.Tuple):
            yield {literal: grid[: len(literal.elts)]}
        elif literal:
            yield {literal: grid[0]}

    def _edits(self, overrides: Overrides) -> list[Edit]:
        texts: dict[ast.expr, str] = {}

        def visit(node: ast.expr) -> None:
            if node in overrides:
                texts[node] = repr(overrides[node])
            elif not self._formulas.depends(node, overrides):
                return
            elif isinstance(node, ast.Name) and (definition := self._file.definition(node)):
                if self._is_op or {*self._file.readers(node)} <= self._parts:
                    visit(definition)
                else:  # other code reads the variable too, so its value is written out here
                    texts[node] = self._written_out(node, overrides)
            else:
                keywords = (keyword.value for keyword in getattr(node, "keywords", ()))
                for part in (*ast.iter_child_nodes(node), *keywords):
                    if isinstance(part, ast.expr):
                        visit(part)

        for node in self._statement.arguments.values():
            visit(node)
        edits = [Edit(start_of(node), end_of(node), text) for node, text in texts.items()]
        return [*edits, *self._added_keywords()]

    def _written_out(self, name: ast.Name, overrides: Overrides) -> str:
        def expanded(node: Any) -> Any:
            if isinstance(node, list):
                return [*map(expanded, node)]
            if not isinstance(node, ast.expr):
                return node
            if node in overrides:
                return ast.Constant(overrides[node])
            if self._formulas.depends(node, overrides) and (value := self._file.definition(node)):
                if isinstance(self._file.parents[value], ast.Return):
                    raise NoPatchError(f"other launches share the function `{ast.unparse(node)}`")
                return expanded(value)
            twin = copy.copy(node)
            for field, value in ast.iter_fields(node):
                setattr(twin, field, expanded(value))
            return twin

        node = expanded(name)
        is_whole = name in self._statement.arguments.values()
        is_atom = isinstance(node, (ast.Constant, ast.Tuple, ast.Call))
        return ast.unparse(node) if is_whole or is_atom else f"({ast.unparse(node)})"

    def _added_keywords(self) -> Iterator[Edit]:
        call, arguments = self._statement.call, self._statement.arguments
        assert call
        added = {name: value for name, value in self._wanted.items() if name not in arguments}
        if not added:
            return
        given: list[ast.expr | ast.keyword] = [*call.args, *call.keywords]
        is_starred = any(isinstance(argument, ast.Starred) for argument in call.args)
        for name in added:
            if not all(k.arg for k in call.keywords) or (is_starred and name in self._names):
                raise NoPatchError(f"`{name}` may be passed through `*` or `**`")
        last = max(given, key=end_of)
        has_own_line = sum(a.end_lineno == last.lineno for a in (*given, call.func, call)) == 1
        gap = "\n" + " " * last.col_offset if has_own_line else " "
        text = "".join(f",{gap}{name}={value!r}" for name, value in added.items())
        yield Edit(end_of(last), end_of(last), text)
