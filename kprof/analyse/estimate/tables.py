"""Run a sample whose loops may end on values from memory.

Lengths and offsets that a kernel loads are taken to be even, and as large as its tensors allow.
"""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from kprof.analyse.estimate.execution import BlockRunner, Contents, Execution, UnknownLoopError
from kprof.analyse.estimate.floats import bits_of
from kprof.analyse.estimate.program import PtxProgram, is_access
from kprof.analyse.estimate.sample import LaneSample
from kprof.analyse.trace.arithmetic import Values, function_of
from kprof.analyse.trace.launch import base_address, element_bytes, span_bytes, tensor_of
from kprof.read.ptx import Statement
from kprof.records.build import Argument

_FULL_TABLES = "the lengths that it loads are all the same, and fill its tensors"
_PROBE_LENGTH, _PROBE_TOTAL = 4096, 1 << 24  # more might overflow an index
_MOST_TRIES = 4
_MESSAGE = re.compile(r"\[global_smem(?:\+(\d+))?\], \{?([-\d, ]+)\}?$")


class Tracer:
    def __init__(
        self,
        program: PtxProgram,
        parameters: dict[str, Argument],
        sample: LaneSample,
        taken: Mapping[int, int],
    ) -> None:
        self._taken = taken
        self._program, self._parameters, self._sample = program, parameters, sample
        self._arguments = list(parameters.values())
        self._messages: dict[int, Contents] = dict.fromkeys(
            _message_loads(program), functools.partial(_message, program)
        )
        self._tables: set[int] = set()  # the loads of lengths and offsets
        self._trusted: set[str] = set()
        self._floats = dict(_float_parameters(program, parameters))

    def trace(self) -> Execution:
        for _ in range(_MOST_TRIES):
            try:
                return self._with_lengths() if self._tables else self._run({})
            except UnknownLoopError as error:
                self._learn(unknown := error)
        raise unknown

    def _run(self, contents: dict[int, Contents], *, as_meant: bool = False) -> Execution:
        program, registers = self._program, self._sample.registers(self._parameters)
        registers.as_meant = as_meant
        for symbol in program.symbols - registers.values.keys() - self._parameters.keys():
            if not symbol.startswith("%"):
                registers.values[symbol] = np.asarray(0)
        registers.values |= self._floats
        contents = self._messages | contents
        runner = BlockRunner(
            program, registers, self._arguments, contents, self._trusted, self._taken
        )
        return runner.run(self._sample.exists)

    def _learn(self, error: UnknownLoopError) -> None:
        """Find values for what a loop ends on, or raise `error`."""
        program, self._error = self._program, error
        behind, _ = program.behind([error.predicate], choices=False)
        opcodes = {at: program.statements[at].opcode for at in behind}
        known = self._sample.registers(self._parameters).values.keys() | self._floats.keys()
        given = {at for at in behind if _parameter_of(program.statements[at]) in known}
        sources = {
            at
            for at, opcode in opcodes.items()
            if not (function_of(opcode, False) or at in program.float_steps or at in given)
        }
        inside = {at for at in sources if program.block_of[at] in error.loop.blocks}
        if not sources:
            self._trusted.add(error.predicate)  # a search, which halves its range either way
        elif not inside and all(
            is_access(opcodes[at]) and ".global" in opcodes[at] for at in sources
        ):
            self._tables |= sources
        else:
            raise error

    def _with_lengths(self) -> Execution:
        """Try two lengths. How far each reaches into the tensors tells which just fits."""
        loaded = self._run_until_tables()
        entries = max(math.prod(self._arguments[tensor].shape or ()) for tensor in loaded.values())
        probe = max(min(_PROBE_LENGTH, 1 << (_PROBE_TOTAL // entries).bit_length()), 2)
        shorter, longer = (
            _reach(self._run(self._contents(loaded, length), as_meant=True), self._arguments)
            for length in (probe, 2 * probe)
        )
        lengths = [
            probe * (1 + (span - shorter[tensor]) / (reach - shorter[tensor]))
            for tensor, reach in longer.items()
            if reach > shorter.get(tensor, reach) and (span := span_bytes(self._arguments[tensor]))
        ]
        if not lengths or min(lengths) < 0.5:
            raise self._error
        execution = self._run(self._contents(loaded, round(min(lengths))))
        execution.assumptions.add(_FULL_TABLES)
        for visit in execution.visits:
            visit.is_certain = False
        return execution

    def _run_until_tables(self) -> dict[int, int]:
        """By load of a table, the tensor that it reads."""
        tensors: dict[int, int] = {}

        def note(at: int, addresses: Values, _: int) -> Values:
            tensors[at] = tensor_of(addresses)
            return np.asarray(1 + len(tensors))

        self._run({at: functools.partial(note, at) for at in self._tables})
        if not tensors or min(tensors.values()) < 0:
            raise self._error
        return tensors

    def _contents(self, loaded: dict[int, int], length: int) -> dict[int, Contents]:
        """A table that gives a loop both its ends holds offsets, and any other holds lengths."""

        def value(tensor: int, addresses: Values, _: int) -> Values:
            if list(loaded.values()).count(tensor) == 1:
                return np.asarray(length)
            argument = self._arguments[tensor]
            index = (addresses - base_address(tensor, argument)) // (element_bytes(argument) or 4)
            return index * length

        return {at: functools.partial(value, tensor) for at, tensor in loaded.items()}


def _parameter_of(statement: Statement) -> str | None:
    is_load = statement.opcode.startswith("ld.param")
    return statement.operands.partition("[")[2].rstrip("]") if is_load else None


def _float_parameters(
    program: PtxProgram, parameters: dict[str, Argument]
) -> Iterator[tuple[str, Values]]:
    """The bits of each, as wide as the kernel loads them."""
    for statement in program.statements if program.float_steps else ():
        if (symbol := _parameter_of(statement)) and symbol in parameters:
            value, kind = parameters[symbol].value, statement.opcode[-3:]
            if isinstance(value, float) or (isinstance(value, int) and kind[0] == "f"):
                yield symbol, bits_of(value, "f64" if kind[1:] == "64" else "f32")


def _reach(execution: Execution, arguments: Sequence[Argument]) -> dict[int, int]:
    """By tensor, how many bytes into it the accesses go."""
    reach: dict[int, int] = {}
    for request in execution.requests:
        if request.active.any() and not request.guessed:
            addresses = request.addresses[request.active]
            if 0 <= (tensor := tensor_of(addresses)) < len(arguments):
                end = int(addresses.max()) - base_address(tensor, arguments[tensor])
                reach[tensor] = max(reach.get(tensor, 0), end)
    return reach


def _message_loads(program: PtxProgram) -> Iterator[int]:
    """Where Triton's specialised warps, having waited at a barrier, read what to do next."""
    statements = program.statements
    for at, statement in enumerate(statements):
        if statement.opcode.startswith(("ld.shared.b8", "ld.shared.u8")):
            before = statements[program.block_of[at] : at]
            if any(other.opcode.startswith("barrier.sync") for other in before):
                yield at


def _message(program: PtxProgram, addresses: Values, turn: int) -> Values:
    """What a specialised warp is told to do next: a byte of a constant in shared memory."""
    sent: dict[int, list[int]] = {}
    for statement in program.statements:
        stored = statement.opcode.startswith("st.shared") and _MESSAGE.match(statement.operands)
        if stored:
            size = int(re.findall(r"\d+", statement.opcode)[-1]) // 8
            words = (int(word) % (1 << 8 * size) for word in stored[2].split(","))
            data = b"".join(word.to_bytes(size, "little") for word in words)
            for address, byte in enumerate(data, int(stored[1] or 0)):
                sent.setdefault(address, []).append(byte)
    last = max((own[-1] for own in sent.values()), default=0)
    told = [
        [*sent.get(address, []), last][: turn + 1][-1] for address in np.ravel(addresses).tolist()
    ]
    return np.reshape(told, addresses.shape)
