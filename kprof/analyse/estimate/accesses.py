"""What each memory instruction of one block asks for: sectors, cache lines and banks."""

from __future__ import annotations

import functools
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kprof.analyse.estimate.execution import MemoryRequest
from kprof.analyse.estimate.program import PtxProgram
from kprof.analyse.estimate.rates import LINE_BYTES, SECTOR_BYTES
from kprof.analyse.estimate.work import Count, Work
from kprof.analyse.trace.arithmetic import Values
from kprof.analyse.trace.launch import SPACE_BITS, tensor_of
from kprof.read.ptx import Statement
from kprof.read.sass import Sass
from kprof.records.gpus import WARP_THREADS

_BANKS, _BANK_BYTES = 32, 4
_OFF = -1  # the address of a thread that takes no part
_KINDS = {"st": "store", "stmatrix": "store", "atom": "atomic", "red": "atomic"}


class WarpAddresses(NamedTuple):
    """A request, as the chosen block made it."""

    request: MemoryRequest
    addresses: Values  # by warp and lane
    threads: int
    weight: float


@dataclass(eq=False, kw_only=True)
class MemoryOperation:
    """One PTX statement's accesses. Its figures are sums over the warps, for one run."""

    statement: Statement
    space: str  # global, shared or local
    kind: str  # load, store or atomic
    width_bytes: int
    runs: list[WarpAddresses]
    typical: WarpAddresses  # the run that stands for the most
    count: float  # how many such runs all of them come to
    share: float  # of a run's figures, for each time that a warp issues it, masked or not
    warps: int = 0
    sectors: int = 0
    lines: int = 0
    distinct: int = 0  # addresses
    wavefronts: float = 0  # passes through the banks
    target_wavefronts: float = 0  # the same where an asynchronous copy writes to shared memory
    is_combined: bool = False  # an atomic that ptxas does once for a whole warp

    @property
    def tensor(self) -> int:
        """The index of the parameter that it goes through."""
        return tensor_of(self.typical.addresses)

    @property
    def is_certain(self) -> bool:
        """Whether no value from memory decides where it lies, or whether it is made."""
        request = self.typical.request
        return request.is_certain and request.visit.is_certain and not request.guessed

    @property
    def is_partial(self) -> bool:
        return self.distinct * self.width_bytes < self.sectors * SECTOR_BYTES


def operations_of(program: PtxProgram, work: Work, sass: Sass) -> list[MemoryOperation]:
    """Each statement's accesses by the block that was traced whole."""
    runs: dict[int, list[WarpAddresses]] = {}
    for request in work.execution.requests:
        if run := _run_of(request, program.statements[request.at].opcode, work.sample.whole):
            runs.setdefault(request.at, []).append(run)
    alike: dict[tuple[int, int], list[MemoryOperation]] = {}
    operations = []
    for at, own in runs.items():
        operation = _operation(program.statements[at], own, work.counts[program.block_of[at]])
        alike.setdefault((operation.width_bytes, len(operation.typical.addresses)), []).append(
            operation
        )
        operations.append(operation)
    for group in alike.values():
        _measure(group)
    votes = {step.ptx_line for step in sass.instructions if step.opcode.startswith("VOTE")}
    for operation in operations:
        if (targets := operation.typical.request.targets) is not None:
            written = np.broadcast_to(targets, work.sample.exists.shape)[work.sample.whole]
            written = np.where(operation.typical.addresses.ravel() >= 0, written, _OFF)
            operation.target_wavefronts = wavefronts(
                written.reshape(-1, WARP_THREADS), operation.width_bytes
            ).sum()
        operation.is_combined = operation.kind == "atomic" and operation.statement.row + 1 in votes
    return operations


def _run_of(request: MemoryRequest, opcode: str, block: slice) -> WarpAddresses | None:
    active, addresses, weight = (
        request.active[block],
        request.addresses[block],
        request.visit.weight,
    )
    if not (threads := int(np.count_nonzero(active))):
        return None
    if addresses.min() < 0:  # a stand-in index may lie before shared or local memory
        addresses = np.where(addresses < 0, addresses % (1 << 32), addresses)
    if not isinstance(weight, int):
        weight = float(weight[block] @ active) / threads
    if request.offsets is not None:
        # A bulk copy counts as a load or store of one sector for each thread.
        addresses = (addresses[active][:, None] + request.offsets).ravel()
        threads = len(addresses)
        addresses = np.append(addresses, np.full(-threads % WARP_THREADS, _OFF))
    elif opcode.startswith("wmma"):
        addresses = addresses + _fragment_offsets(opcode, request.size, len(active))
    if request.offsets is None and threads < len(active):
        addresses = np.where(active, addresses, _OFF)
    return WarpAddresses(request, addresses.reshape(-1, WARP_THREADS), threads, weight)


def distinct_in_rows(rows: Values) -> Any:
    """How many different addresses each sorted row has."""
    changes = np.count_nonzero(rows[..., 1:] != rows[..., :-1], axis=-1)
    return changes + (rows[..., 0] >= 0)


def wavefronts(addresses: Values, width_bytes: int) -> Any:
    """For each warp, how many passes through the banks its request takes."""
    width = max(width_bytes, _BANK_BYTES)
    slots = _BANKS * _BANK_BYTES // width
    units = addresses.reshape(-1, WARP_THREADS) // width
    ordered = np.sort(units)
    together = _deepest_bank(ordered, slots)
    if slots < WARP_THREADS:
        # Wide accesses go a part of the warp at a time, unless its threads share addresses.
        parts = _deepest_bank(np.sort(units.reshape(-1, slots)), slots).reshape(len(units), -1)
        shares = distinct_in_rows(ordered) * 2 <= np.count_nonzero(units >= 0, axis=-1)
        together = np.where(shares, np.maximum(together, width // 8), parts.sum(-1))
    return together.reshape(addresses.shape[:-1])


def _deepest_bank(ordered: Values, slots: int) -> Any:
    counted = ordered >= 0
    counted[:, 1:] &= ordered[:, 1:] != ordered[:, :-1]
    banks = (ordered & slots - 1) + np.arange(len(ordered))[:, None] * slots
    return np.bincount(banks[counted], minlength=len(ordered) * slots).reshape(-1, slots).max(-1)


def _operation(statement: Statement, runs: list[WarpAddresses], issued: Count) -> MemoryOperation:
    space, kind, width = _described(statement.opcode)
    most = max(run.threads * run.weight for run in runs)
    heaviest = [run for run in runs if run.threads * run.weight == most]
    typical = heaviest[len(heaviest) // 2]
    count = sum(run.threads * run.weight for run in runs) / typical.threads
    if not space:
        is_low = typical.addresses.max() < 1 << SPACE_BITS - 1 and not typical.request.guessed
        space = "shared" if is_low else "global"
    return MemoryOperation(
        statement=statement,
        space=space,
        kind=kind,
        width_bytes=width or typical.request.size,
        runs=runs,
        typical=typical,
        count=count,
        share=count / (issued.runs * issued.warps),
    )


@functools.lru_cache(maxsize=1024)
def _described(opcode: str) -> tuple[str, str, int]:
    """An access's space, kind and bytes for each thread, as far as its opcode tells."""
    name, *modifiers = opcode.split(".")
    space = next((word for word in ("global", "shared", "local") if f".{word}" in opcode), "")
    kind = "store" if opcode.startswith("wmma.store") else _KINDS.get(name, "load")
    if ".bulk" in opcode:
        kind = "load" if 0 < opcode.find(".shared") < opcode.find(".global") else "store"
        return space, "atomic" if "reduce" in modifiers else kind, SECTOR_BYTES
    if name == "cp":
        return space, kind, 0
    if name.endswith("matrix") or name == "wmma":
        return space, kind, 16
    types = (re.fullmatch(r"(?:[subf]|bf)(\d+)(?:x(\d))?", word) for word in modifiers)
    element = next(match for match in types if match)
    vector = next((int(word[1:]) for word in modifiers if re.fullmatch(r"v\d", word)), 1)
    return space, kind, vector * int(element[1]) // 8 * int(element[2] or 1)


def _fragment_offsets(opcode: str, stride: int, threads: int) -> Values:
    """Where in a 16x16 fragment each lane's part starts. Wider types are counted as 16-bit."""
    element_bytes = int(re.findall(r"\d+", opcode)[-1]) // 8 or 1
    lane = np.arange(threads) % WARP_THREADS
    return lane % 16 * (stride or 16) * element_bytes + lane // 16 * 8 * element_bytes


def _measure(operations: list[MemoryOperation]) -> None:
    """Fill in the figures of operations of one width, all at once since numpy is slow to call."""
    addresses = np.stack([operation.typical.addresses for operation in operations])
    ordered = np.sort(addresses)
    figures = zip(
        np.count_nonzero(ordered[..., -1] >= 0, axis=-1).tolist(),
        *(
            distinct_in_rows(ordered // size).sum(-1).tolist()
            for size in (SECTOR_BYTES, LINE_BYTES, 1)
        ),
        wavefronts(addresses, operations[0].width_bytes).sum(-1).tolist(),
        strict=True,
    )
    for operation, row in zip(operations, figures, strict=True):
        operation.warps, operation.sectors, operation.lines, operation.distinct = row[:4]
        operation.wavefronts = row[4]
        if matrices := re.search(r"matrix.*\.x(\d)", operation.statement.opcode):
            operation.wavefronts = max(row[4] * int(matrices[1]) / 4, row[0] * int(matrices[1]))
