"""kprof's end of the line to a program that waits at a launch."""

from __future__ import annotations

import contextlib
import math
import time
from collections.abc import Sequence
from multiprocessing.connection import Client

from kprof.progress import reporter
from kprof.protocol import holds
from kprof.protocol.holds import Candidate, CandidateLaunch, ConfigTimed, HoldMessage
from kprof.records.build import Build

_POLL_S = 0.05
# The program gives up on a launch that hangs at once. This is for one that hangs only later.
_TIMING_LIMIT_S = 180.0


class OrderFailedError(Exception):
    """The message is a clause that says why."""


class ProgramLostError(Exception):
    """The program has ended, or can no longer use the GPU. The message is a clause."""

    is_own_fault = False  # and not that of a config which kprof tried


class Hold:
    def __init__(self, address: str) -> None:
        self._started = 0
        try:
            self._connection = Client(address, "AF_UNIX")
        except OSError:
            raise ProgramLostError("it ended the program") from None

    def start_compiling(self, candidates: Sequence[Candidate]) -> range:
        """Return the indexes that their builds will have."""
        indexes = range(self._started, self._started + len(candidates))
        self._started = indexes.stop
        self._send(holds.StartCompiling(tuple(candidates), indexes.start))
        return indexes

    def take_builds(self, until_s: float) -> dict[int, Build]:
        """The builds that are done, by their indexes. It waits for the first until `until_s`."""
        left_s = until_s - time.monotonic()
        self._send(holds.TakeBuilds(left_s if math.isfinite(left_s) else None))
        reply = self._receive(math.inf)
        assert isinstance(reply, holds.BuildsDone)
        return dict(zip(reply.indexes, reply.builds, strict=True))

    def stop_compiling(self) -> None:
        self._send(holds.StopCompiling())

    def time_briefly(self, launch: CandidateLaunch, compare_below_ns: float | None) -> ConfigTimed:
        self._send(holds.TryConfig(launch, compare_below_ns))
        reply = self._receive(_TIMING_LIMIT_S)
        assert isinstance(reply, ConfigTimed)
        return reply

    def time_in_turns(
        self, launches: Sequence[CandidateLaunch], samples: int | None = None
    ) -> tuple[ConfigTimed, ...]:
        self._send(holds.TimeInTurns(tuple(launches), samples))
        reply = self._receive(_TIMING_LIMIT_S * len(launches) * max((samples or 0) / 30, 1))
        assert isinstance(reply, holds.TurnsTimed)
        return reply.times

    def release(self, autotuned: int | None) -> None:
        with self._connection, contextlib.suppress(ProgramLostError):
            self._send(holds.ReleaseLaunch(autotuned))

    def _send(self, order: HoldMessage) -> None:
        try:
            self._connection.send_bytes(order.packed())
        except OSError:
            raise ProgramLostError("it ended the program") from None

    def _receive(self, limit_s: float) -> HoldMessage:
        until_s = time.monotonic() + limit_s
        try:
            while not self._connection.poll(_POLL_S):
                reporter().check()
                if reporter().interrupted:
                    raise ProgramLostError("it was interrupted")
                if time.monotonic() > until_s:
                    raise ProgramLostError(f"it was still running after {limit_s:.0f} s")
            reply = holds.unpacked(self._connection.recv_bytes())
        except (EOFError, OSError):
            raise ProgramLostError("it ended the program") from None
        if isinstance(reply, holds.OrderFailed):
            raise (ProgramLostError if reply.is_fatal else OrderFailedError)(reply.reason)
        return reply
