"""Where a job begins inside a child process."""

from __future__ import annotations

import errno
import importlib
import os
import sys
import warnings
from typing import Any

from kprof.errors import KprofError
from kprof.protocol.events import CommandFailed
from kprof.protocol.jobs import SPARE_VARIABLE, Job
from kprof.records.codec import decode
from kprof.worker import events
from kprof.worker.compat import versions
from kprof.worker.compat.guard import ANY_HOOK, Guard
from kprof.worker.compat.imports import when_imported

_VERSIONS = Guard("The versions of torch and Triton are unknown", loses_checks=False)


def decode_job(data: Any) -> Job:
    job = decode(Job, data)
    events.connect(job.events, raises=job.task is not None)
    # Triton 3.9 tells every process of a default that a later release will change.
    warnings.filterwarnings("ignore", "TRITON_DEFAULT_FP_FUSION is unset")
    return job


def install_hooks(job: Job) -> None:
    """Install the job's hooks. The program has not started, so they wait with `when_imported`."""
    with _VERSIONS:
        for package in ("torch", "triton"):
            when_imported(package, versions.report, _VERSIONS)
    for hook in job.hooks:
        with ANY_HOOK:
            importlib.import_module(f"kprof.worker.hooks.{hook.module}").install(job, hook)
    if SPARE_VARIABLE in os.environ:
        _wait_for_turn(job)


def _wait_for_turn(job: Job) -> None:
    from kprof.worker.spare import wait_for_turn

    wait_for_turn(job)


def run_task(job: Job) -> None:
    task = job.task
    assert task is not None
    if SPARE_VARIABLE in os.environ:
        _wait_for_turn(job)
    try:
        if task.needs_torch:
            versions.require()
        importlib.import_module(f"kprof.worker.tasks.{task.module}").run(job, task)
        versions.report()
    except KprofError as error:
        events.send(CommandFailed(error.message, error.hint, error.exit_code))
        sys.exit(error.exit_code)
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        sys.exit(error.strerror)  # kprof finds out which disk it is
    if task.skips_unloading:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(0)
