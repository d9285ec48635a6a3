"""Which constexprs seem to cut the work into tiles, and the grids that other tiles may need.

The source only suggests what to try: a tile size is a length that is also a loop's step, or
scales a program's id. Whether a change keeps the result is decided from addresses, in `safety`.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
import re
import weakref
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kprof.analyse.advice.meaning import reduces_whole_block, stores_loop_state
from kprof.analyse.advice.source import functions_in, kernel_function
from kprof.analyse.advice.symptom import Remedy, quoted, setting
from kprof.analyse.code import Code
from kprof.analyse.launch_errors import cluster_blocks
from kprof.analyse.trace.ir_flow import tile_ir
from kprof.analyse.trace.launch import Dims
from kprof.read.constexpr_uses import ConstexprUse, constexpr_uses
from kprof.read.places import is_library
from kprof.records.build import Build, Scalar

_LEAST_TILE = 16  # `tl.dot` takes no less
_MOST_GRIDS = 4
_uses: weakref.WeakKeyDictionary[Code, dict[str, ConstexprUse]] = weakref.WeakKeyDictionary()


class TileSize(NamedTuple):
    name: str
    value: int
    axes: frozenset[int]  # of the grid, whose ids it scales
    is_step: bool  # of a loop
    partners: frozenset[str]  # the tiles that scale the same id, itself included

    @property
    def splits_grid(self) -> bool:
        return bool(self.axes)


def uses_of(code: Code) -> dict[str, ConstexprUse]:
    """What a Triton kernel does with each of its constexprs that is a whole number."""
    if code not in _uses:
        _uses[code] = _read_uses(code)
    return _uses[code]


def _read_uses(code: Code) -> dict[str, ConstexprUse]:
    if (kernel := kernel_function(code)) is None:
        return {}
    files = dict.fromkeys(place.file for frames in tile_ir(code).frames for place in frames)
    helpers = {
        function.name: function
        for file in (*files, code.build.file)
        if file and not is_library(file)
        for function in functions_in(code, file)
    }
    names = [name for name, value in code.build.params.items() if type(value) is int]
    return constexpr_uses(kernel, names, helpers.get)


def tile_sizes(code: Code) -> list[TileSize]:
    """The constexprs that are worth resizing, largest first."""
    uses = uses_of(code)
    sizes = {
        name: value
        for name, value in code.build.params.items()
        if type(value) is int and value > 0 and name in uses and _is_tile(code, value, uses[name])
    }
    tiles = [
        TileSize(
            name,
            value,
            uses[name].axes,
            uses[name].is_step,
            frozenset(
                {name, *(other for other in sizes if uses[name].scales & uses[other].scales)}
            ),
        )
        for name, value in sizes.items()
    ]
    return sorted(tiles, key=lambda tile: -tile.value)


def _is_tile(code: Code, value: int, use: ConstexprUse) -> bool:
    if use.is_stride or use.is_limit or use.is_group:
        return False
    if use.is_step:
        return use.is_length
    if not use.axes or _is_row_width(code, value, use):
        return False
    if use.is_length:
        return not reduces_whole_block(code, value)
    return use.bounds_loop and not stores_loop_state(code)


def _is_row_width(code: Code, value: int, use: ConstexprUse) -> bool:
    """Whether it is the `D` of `row * D + tl.arange(0, D)`, which a tensor's shape has too."""
    shapes = [argument.shape for argument in code.build.arguments if argument.shape]
    shape = max(shapes, key=math.prod, default=())
    return len(shape) > 1 and shape[-1] == value and not use.places_tile


def smaller(code: Code, tiles: list[TileSize], halvings: int) -> Remedy | None:
    """Halve the largest of `tiles`, with its partners, that many times or as far as they go."""
    every = tile_sizes(code)
    values = {tile.name: tile.value for tile in every}
    for _ in range(halvings):
        able = [tile for tile in tiles if all(values[name] > _LEAST_TILE for name in tile.partners)]
        for name in max(able, key=lambda tile: values[tile.name]).partners if able else ():
            values[name] //= 2
    changed = [tile for tile in every if values[tile.name] != tile.value]
    params = {tile.name: values[tile.name] for tile in changed}
    resizes_grid = any(tile.splits_grid for tile in changed)
    return setting(code.build, params, resizes_grid=resizes_grid) if changed else None


def smaller_in_words(tiles: list[TileSize]) -> str:
    """`a smaller BLOCK_M or BLOCK_N`, which says which tiles must change together."""
    groups = dict.fromkeys(tile.partners for tile in tiles if tile.value > _LEAST_TILE)
    words = [quoted(sorted(names)) + " together" * (len(names) > 1) for names in groups]
    return f"a smaller {' or '.join(words)}" if words else ""


def likely_grids(
    before: Build, params: Mapping[str, Scalar], every: Sequence[TileSize]
) -> list[Dims]:
    """The grids that a launch may need with those params, the likeliest first."""
    old = before.grid
    assert old is not None
    tiles = [tile for tile in every if tile.splits_grid and params.get(tile.name) != tile.value]
    extents = {size for argument in before.arguments for size in argument.shape or ()}
    extents |= {argument.value for argument in before.arguments if type(argument.value) is int}
    choices = []
    for tile in {tile.partners: tile for tile in tiles}.values():
        new = params.get(tile.name)
        assert type(new) is int
        for axis in tile.axes:
            counts = {
                (-(-size // tile.value), -(-size // new))
                for size in (*extents, old[axis] * tile.value)
            }
            fitting = sorted(
                (pair for pair in counts if pair[0] > 0 and old[axis] % pair[0] == 0), reverse=True
            )
            # An axis that holds one tile's blocks alone counts whole tiles, or a ragged last one.
            fitting.sort(key=lambda pair: (-pair[0], pair[1]))
            choices.append([(axis, *pair) for pair in fitting[:8]])
    derived = []
    for chosen in itertools.islice(itertools.product(*choices), 4096):
        grid, rest = list(old), list(old)
        for axis, old_count, new_count in chosen:
            if rest[axis] % old_count:
                break
            rest[axis] //= old_count
            grid[axis] = grid[axis] // old_count * new_count
        else:
            derived.append((sum(rest), (grid[0], grid[1], grid[2])))
    grids = list(dict.fromkeys(grid for _, grid in sorted(derived, key=lambda pair: pair[0])))
    scaled = list(old)
    for tile in {tile.partners: tile for tile in tiles}.values():
        for axis in tile.axes:
            scaled[axis] = -(-scaled[axis] * tile.value // int(params[tile.name] or 1))
    grids.insert(_MOST_GRIDS - 1, (scaled[0], scaled[1], scaled[2]))
    keeps = [old] * all(tile.is_step for tile in tiles)
    return list(dict.fromkeys([*keeps, *grids[:_MOST_GRIDS], old]))


def launch_bound(code: Code) -> int | None:
    """The most threads that a CUDA kernel declares for its block."""
    ptx = "\n".join(row.text for row in code.rows("ptx"))
    header = re.search(rf"\.entry {re.escape(code.build.symbol or '')}\s*\([^{{]*", ptx)
    sizes = header and re.search(r"\.(?:req|max)ntid([\d, ]+)", header[0])
    return math.prod(map(int, sizes[1].split(","))) if sizes else None


def with_grid(code: Code, grid: Dims | None) -> Code:
    """The same build, launched with that grid."""
    build = code.build
    if grid in (None, build.grid):
        return code
    waves = None
    if build.sms and build.blocks_per_sm:
        waves = math.prod(grid or ()) * cluster_blocks(build) / (build.sms * build.blocks_per_sm)
    return code.with_build(dataclasses.replace(build, grid=grid, waves=waves))
