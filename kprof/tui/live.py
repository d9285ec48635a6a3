"""Open captures, run commands one at a time, and recompile on save."""

from __future__ import annotations

import concurrent.futures
import contextlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from textual import work

from kprof.errors import KprofError
from kprof.progress import reporter
from kprof.tui.background import BackgroundTask
from kprof.tui.draw.charts import meter
from kprof.tui.draw.spans import Line, spread
from kprof.tui.messages import (
    CapturesOpened,
    RunFinished,
    ShowNotice,
    StatusChanged,
    errors_reported,
)
from kprof.tui.plan import StartupPlan
from kprof.tui.runs import Run
from kprof.tui.watch import SourceWatcher
from kprof.tui.widgets.bars import StatusLines
from kprof.tui.workspace import (
    BuildEntry,
    OpenCapture,
    Workspace,
    built,
    open_source,
    read_sections,
)

if TYPE_CHECKING:
    from kprof.processes.spares import Spares

T = TypeVar("T")
_FIRST_CAPTURES = 24  # these are shown while the older ones are still being read
_POLL_S = 0.02
_MOST_MODULES = 100  # each poll asks about all that are watched
_TICK_S = 0.1
_STOP_S = 6.0  # a child gets 3 s to end by itself, and is then killed
_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


class LiveWork(StatusLines):
    """Does the work, shows its progress, and posts each result to the shell."""

    def __init__(self, workspace: Workspace, plan: StartupPlan) -> None:
        super().__init__()
        self.tasks: list[BackgroundTask] = []  # a cancelled one stays until its thread ends
        self.last_compile: Run | None = None
        self._output, self._plan = workspace.output, plan
        self._queue: list[tuple[Run, BuildEntry | None]] = []
        self._active: dict[BackgroundTask, Run] = {}  # the tasks that are commands
        self._watcher: SourceWatcher | None = None
        self._watched_runs: Sequence[Run] = ()
        self._spares: Spares | None = None  # for the watched runs

    @property
    def is_watching(self) -> bool:
        return self._watcher is not None

    def on_mount(self) -> None:
        self._ticker = self.set_interval(_TICK_S, self._tick, pause=True)
        self._poller = self.set_interval(_POLL_S, self._poll, pause=True)
        self._open(self._plan.sources, _FIRST_CAPTURES)
        if self._plan.watch:
            self.watch_runs(self._plan.runs)
        else:
            for run in self._plan.runs:
                self.start(run)

    def on_unmount(self) -> None:
        """Cancel everything, and let commands end their children and remove their drafts."""
        self.cancel()
        self._end_spares()
        started = [task.future for task in self._active if task.future.running()]
        concurrent.futures.wait(started, _STOP_S)

    def start(self, run: Run, before: BuildEntry | None = None) -> None:
        """Queue `run`. Its result is to be compared with `before`."""
        self._queue.append((run, before))
        self._start_next()

    def start_edited(self, run: Run, before: BuildEntry | None) -> None:
        """Queue what the form made. A save now repeats this compilation, not the earlier one."""
        if run.compiles and self._watcher:
            self._set_watched([run])
        self.start(run, before)

    def cancel(self) -> None:
        self._queue.clear()
        for task in self.tasks:
            task.cancel()

    def watch_runs(self, runs: Sequence[Run]) -> None:
        """Start `runs` now, and again after each save of their sources."""
        self._watcher = SourceWatcher()
        self._set_watched(runs)
        for run in runs:
            name, suffix, _ = run.words[0].partition(".py")
            path = Path(name + suffix).expanduser()
            if path.is_file():
                self._watcher.add({str(path.absolute()): None})
            self.start(run)
        self._poller.resume()

    def stop_watching(self) -> None:
        self._watcher = None
        self._poller.pause()
        self._end_spares()

    def status(self, width: int) -> list[Line]:
        if self.tasks or not self._watcher or not (files := self._watcher.files):
            return [_progress_line(task, width) for task in self.tasks]
        more = f" and {len(files) - 1} more" * (len(files) > 1)
        return [[(" ◉ ", "good"), (f"Watching {Path(files[0]).name}{more}", "muted")]]

    def _set_watched(self, runs: Sequence[Run]) -> None:
        from kprof.processes.spares import Spares

        self._end_spares()
        self._watched_runs, self._spares = runs, Spares()

    def _end_spares(self) -> None:
        if self._spares:
            self._spares.close()
        self._spares = None

    def _add_task(self, title: str) -> BackgroundTask:
        self.tasks.append(BackgroundTask(self._output, title))
        self._ticker.resume()
        self.post_message(StatusChanged())
        return self.tasks[-1]

    @work(description="run a task")
    async def _complete(
        self, task: BackgroundTask, function: Callable[[], T], done: Callable[[T], None]
    ) -> None:
        try:
            with errors_reported(self):
                done(await task.run(function))
        finally:
            # While the app closes, a task stays listed so that its thread can be waited for.
            if task.future.done():
                self.tasks.remove(task)
                if self._active.pop(task, None) in self._watched_runs and self._watcher:
                    self._watcher.add(dict.fromkeys(task.imported_files[:_MOST_MODULES]))
                self.post_message(StatusChanged())
                self._start_next()

    def _open(self, sources: tuple[str, ...], limit: int | None) -> None:
        """Open up to `limit` of `sources`, and the rest once those are shown."""
        batch = sources[:limit]

        def read() -> list[OpenCapture]:
            captures = []
            for index, source in enumerate(batch):
                reporter().check()
                reporter().step(Path(source).name, index, len(batch))
                captures.append(open_source(source, self._plan.session.get("out")))
            return captures

        def done(captures: list[OpenCapture]) -> None:
            self.post_message(CapturesOpened(captures))
            self._announce(captures)
            self._open(sources[len(batch) :], None)

        if batch:
            self._complete(self._add_task("Opening"), read, done)

    def _announce(self, captures: list[OpenCapture]) -> None:
        """Name damaged captures. If the only thing named is an unreadable file, exit with why."""
        plan, damaged = self._plan, [opened for opened in captures if opened.error]
        if len(plan.sources) == len(damaged) == 1 and not plan.runs and not damaged[0].is_folder:
            self.app.exit(damaged[0].error)
        elif damaged:
            more = f" and {len(damaged) - 1} more" * (len(damaged) > 1)
            text = f"Damaged: {damaged[0].name}{more}. Press `7` to see why."
            self.post_message(ShowNotice(text, "warn"))
        elif plan.examples:
            text = "These are the examples. `kprof tui train.py` opens your own kernels."
            self.post_message(ShowNotice(text))

    def _start_next(self) -> None:
        if not self._queue or any(not task.is_cancelled for task in self._active):
            return
        run, before = self._queue.pop(0)
        if run.compiles:
            self.last_compile = run
        self._output.append(f"$ {run}\n")
        task = self._add_task(str(run))
        self._active[task] = run
        spares = self._spares if run in self._watched_runs else None

        def call() -> OpenCapture:
            with spares.serving() if spares else contextlib.nullcontext():
                return read_sections(run.call(), run)

        self._complete(task, call, lambda opened: self._post_result(opened, before))

    def _post_result(self, opened: OpenCapture, before: BuildEntry | None) -> None:
        """Post a finished run, or raise its error if it was a compilation that built nothing."""
        from kprof.read.places import is_library

        assert opened.capture and opened.run
        manifest = opened.capture.manifest
        if self._watcher and opened.run in self._watched_runs:
            sources = manifest.sources.items()
            self._watcher.add({file: src.sha256 for file, src in sources if not is_library(file)})
        build_errors = (entry.build.error for entry in opened.entries)
        others = (text for text in build_errors if text and text not in (manifest.error or ""))
        error = "\n".join(dict.fromkeys(filter(None, [manifest.error, *others])))
        if opened.run.compiles and not built(opened.entries):
            raise KprofError(error or "It built no kernel.")
        self.post_message(RunFinished(opened, before, error))

    def _tick(self) -> None:
        self.post_message(StatusChanged())
        if not self.tasks:
            self._ticker.pause()

    def _poll(self) -> None:
        """After a save, abandon a compilation of the old text and queue one of the new."""
        if self._watcher and self._watcher.saved():
            for task, run in self._active.items():
                if run in self._watched_runs:
                    task.cancel()
            for run in self._watched_runs:
                if (run, None) not in self._queue:
                    self._queue.append((run, None))
            self._start_next()


def _progress_line(task: BackgroundTask, width: int) -> Line:
    text, done, total = task.progress
    elapsed_s = time.monotonic() - task.started_s
    spinner = _SPINNER[int(elapsed_s * 10) % len(_SPINNER)]
    state: Line = [(f" {'cancelling' if task.is_cancelled else text} ", "muted")]
    if done is not None and total:
        state += [*meter(done / total, 12), (f" {done}/{total}", "")]
    state.append((f" {elapsed_s:.0f} s ", "muted"))
    return spread([(f" {spinner} ", "accent"), (task.title, "")], state, width)
