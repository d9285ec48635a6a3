"""The command line, the environment and the files that start a job."""

from __future__ import annotations

import dataclasses
import importlib.util
import json
import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from kprof.protocol.jobs import JOB_VARIABLE, SITE_VARIABLE, Job
from kprof.records.codec import encode

EVENTS_FILE = "events.jsonl"
_STARTUP = Path(__file__).parent.parent / "worker" / "startup"


@dataclasses.dataclass(frozen=True)
class JobCommand:
    """All that starts a job but its folders, so that two runs of one job have equal commands."""

    job: Job
    argv: list[str]
    env: dict[str, str]  # added to kprof's own

    def write(self, scratch: Path, root: str | Path) -> dict[str, str]:
        """Write the files for a run that saves into `root`, and return the variables to add."""
        (spool := scratch / EVENTS_FILE).touch()
        job = dataclasses.replace(self.job, root=str(root), events=str(spool))
        (job_file := scratch / "job.json").write_text(json.dumps(encode(job)))
        return {JOB_VARIABLE: str(job_file), **self.env}


def command_for(
    job: Job, python: str, under: Sequence[str], env: Mapping[str, str], *, is_named: bool
) -> JobCommand:
    """Return the command. `is_named` says that `--python` chose the interpreter."""
    added = {"PYTHONUNBUFFERED": "1", **env}
    if is_named:
        added[SITE_VARIABLE] = os.pathsep.join(sys.path)
    if job.hooks:
        paths = [str(_STARTUP), added.get("PYTHONPATH", os.environ.get("PYTHONPATH"))]
        added["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
    job = dataclasses.replace(job, root="", packages=_packages(job))
    return JobCommand(job, [*under, *_command_line(job, python)], added)


def _command_line(job: Job, python: str) -> list[str]:
    target = job.target
    if job.task:
        return [python, str(_STARTUP / "kprof_boot.py")]
    start = {"script": [python], "module": [python, "-m"], "command": []}[target.kind]
    return [*start, target.name, *target.args]


def _packages(job: Job) -> dict[str, str]:
    """kprof and the op's own package, which another environment may lack."""
    names = ["kprof"]
    if job.target.origin and not job.target.origin.endswith(".py"):
        names.append(job.target.origin.partition(":")[0].partition(".")[0])
    specs = {name: importlib.util.find_spec(name) for name in names}
    return {name: spec.origin for name, spec in specs.items() if spec and spec.origin}
