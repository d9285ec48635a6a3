"""How soon `kprof tui` paints, and a frame follows a key or a save, on a real pseudo-terminal.

Run it as `python -m benchmarks.browsing`; `--watch` times only the save.
"""

from __future__ import annotations

import itertools
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import psutil

from benchmarks import large_captures
from benchmarks.ratios import report
from benchmarks.terminal import Terminal, running

SIZE = (210, 55)
KPROF = (sys.executable, "-m", "kprof", "tui")
EMPTY_APP = """
from textual.app import App
from textual.widgets import Static

class Empty(App):
    def compose(self):
        yield Static("painted")

Empty().run()
"""
NORM = """
import torch
import triton
import triton.language as tl

@triton.jit
def norm(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * n + tl.arange(0, BLOCK)
    row = tl.load(x + at).to(tl.float32)
    tl.store(out + at, row * tl.rsqrt(tl.sum(row * row) + ({} + 0.5)))

x = torch.randn(4096, 32, device="cuda", dtype=torch.float16)
norm[(4096,)](x, torch.empty_like(x), 32, BLOCK=32, num_warps=1)
"""
ARCH = ("--arch", "h100")
FRAME_MS = 33
UP, DOWN, RIGHT, PAGE_DOWN = "\x1b[A", "\x1b[B", "\x1b[C", "\x1b[6~"


def first_paint(folder: Path, rounds: int = 7) -> None:
    """Time the first frame of the examples, in turn with that of an empty Textual app."""
    empty, frame, filled = [], [], []
    for _ in range(rounds):
        with running([sys.executable, "-c", EMPTY_APP], folder, SIZE) as terminal:
            empty.append(terminal.wait_for("painted"))
        with running(KPROF, folder, SIZE) as terminal:
            frame.append(terminal.wait_for("Compare"))
            filled.append(terminal.wait_for("rows differ"))
    report("first paint", statistics.median(frame), statistics.median(empty), 2)
    ratio = statistics.median(filled) / statistics.median(empty)
    print(f"  two configs and their diff are on the screen at {ratio:.2f}x (no bar)")


def key_to_frame(
    what: str, capture: Path | None, ready: Sequence[tuple[str, str]], keys: Sequence[str]
) -> None:
    """Time `keys`. `ready` holds keys to send first, each with the text that it brings up."""
    assert capture is not None
    with running([*KPROF, str(capture)], capture.parent, SIZE) as terminal:
        for sent, text in ready:
            terminal.send(sent)
            terminal.wait_for(text)
        terminal.settle()
        times_ms = [1e3 * time_s for key in keys if (time_s := terminal.press(key))]
    if len(times_ms) < 0.9 * len(keys):
        raise RuntimeError(f"{what}: only {len(times_ms)} of {len(keys)} keys drew a frame")
    report(f"p95 key to frame, {what}", statistics.quantiles(times_ms, n=20)[-1], FRAME_MS, 1, "ms")
    print(f"  median {statistics.median(times_ms):.1f} ms, slowest {max(times_ms):.1f} ms")


def save_to_sass(folder: Path, rounds: int = 5) -> None:
    """Time a save until its constant is in the SASS on the screen, in turn with `kprof ir`.

    Each text is new to Triton's cache. The user takes as long to type as the spare to start.
    """
    script, constants = folder / "norm.py", itertools.count(random.randrange(10_000, 90_000))
    cold, watched = [], []
    script.write_text(NORM.format(next(constants)))
    with running([*KPROF, script.name, "--watch", *ARCH], folder, SIZE) as terminal:
        terminal.wait_for("Watching")
        terminal.send("3")
        for _ in range(rounds):
            _wait_until_idle(terminal)
            (folder / "cold.py").write_text(NORM.format(next(constants)))
            started = time.perf_counter()
            command = [*KPROF[:-1], "ir", "cold.py", *ARCH]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
            cold.append(time.perf_counter() - started)
            script.write_text(NORM.format(constant := next(constants)))
            saved = time.perf_counter() - terminal.started
            watched.append(terminal.wait_for(f"{constant}.5") - saved)
    watched_s, cold_s = statistics.median(watched), statistics.median(cold)
    report("save to SASS / a cold kprof ir", watched_s, cold_s, 0.35)


def _wait_until_idle(terminal: Terminal) -> None:
    before_s = None
    while before_s != (used_s := _children_cpu_s()):
        before_s = used_s
        terminal.settle()


def _children_cpu_s() -> float:
    """The CPU time of the processes that the TUI has started."""
    (tui,) = psutil.Process().children()
    return sum(sum(child.cpu_times()[:2]) for child in tui.children())


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        folder, out = Path(scratch), Path(scratch, "large")
        (watched := folder / "watched").mkdir()
        save_to_sass(watched)
        if "--watch" in sys.argv:
            return
        first_paint(folder)
        # Each step of the cursor sends both other panes to a far line.
        moves = [*[DOWN] * 15, *[PAGE_DOWN] * 8, UP, ".", "\t"] * 6
        capture = large_captures.long_listings(out, 50_000)
        key_to_frame(
            "three panes of 50,000 lines", capture, [("", "counters"), ("3", "/50,000")], moves
        )
        moves = [*[DOWN] * 12, *[PAGE_DOWN] * 8, " ", "s", "S", UP] * 6
        capture = large_captures.many_builds(out, 2_000)
        key_to_frame("2,000 builds", capture, [("", "2,000 rows"), ("p", "◆")], moves)
        moves = [*"+" * 14, *[RIGHT] * 8, DOWN, *"LLLHH", UP, *"-" * 14] * 4
        capture = large_captures.many_launches(out, 1_000_000)
        key_to_frame("a million launches", capture, [("", "stream 3"), ("\t", "Launch")], moves)


if __name__ == "__main__":
    main()
