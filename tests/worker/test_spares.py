"""A process that is started ahead of its job does just what a new one would."""

import os
import time
from pathlib import Path

import psutil
import pytest

from kprof.capture.draft import Draft
from kprof.processes.jobs import run_job
from kprof.processes.spares import Spares
from kprof.protocol.hooks import ReportRanks
from kprof.protocol.jobs import Job
from kprof.records.target import Target
from kprof.worker.leading_imports import leading_imports

# A library that is quick to import, and that remembers what it found then.
LIBRARY = """import os, pathlib
__version__ = "3.6.0"
FOUND = os.environ.get("MODE", "unset"), pathlib.Path("settings").read_text()
pathlib.Path(f"imported-{os.getpid()}").touch()
"""
SCRIPT = """import os
import helper, triton
def in_a_cycle(): pass
unclosed = open("result", "w")
unclosed.write(f"{os.getpid()} {helper.VALUE} {' '.join(triton.FOUND)} {__name__}")
"""


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.fixture
def run_after(tmp_path, monkeypatch):
    """Run the script, let its spare start, make a change, and run it again."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"))
    write({"site-packages/triton/__init__.py": LIBRARY, "settings": "old", "main.py": SCRIPT})
    write({"helper.py": "import triton\nVALUE = 1\n"})
    job = Job(target=Target(kind="script", name="main.py"), root=".", hooks=(ReportRanks(),))
    spares = Spares()

    def run():
        with spares.serving():
            ended = run_job(job, Draft(tmp_path, "ir", "", {}), is_repeated=True).ended
        assert ended.failure is None, ended.output
        return Path("result").read_text().split(maxsplit=1)

    def run_after(change):
        first, _ = run()
        Path(f"imported-{first}").unlink()
        while not (imported := list(Path().glob("imported-*"))):
            time.sleep(0.01)
        assert Path("result").read_text().startswith(first)  # the script itself waits
        change()
        process, result = run()
        return imported[0].name == f"imported-{process}", result.removesuffix(" __main__")

    before = set(psutil.Process().children())
    yield run_after
    spares.close()
    assert set(psutil.Process().children()) <= before


def test_the_spare_runs_the_files_as_they_are_now(run_after):
    edited = {"helper.py": "import triton, json\nVALUE = 22\n", "main.py": f"{SCRIPT}# edited"}
    assert run_after(lambda: write(edited)) == (True, "22 unset old")


@pytest.mark.parametrize(
    ("files", "result"),
    [
        ({"site-packages/triton/__init__.py": "FOUND = ['upgraded']"}, "1 upgraded"),
        ({"triton.py": "FOUND = ['hidden']"}, "1 hidden"),
        ({"settings": "new"}, "1 unset new"),
        ({"helper.py": "import os\nos.environ.update(MODE='on')\nVALUE = 1"}, "1 on old"),
    ],
)
def test_a_spare_whose_libraries_would_now_differ_is_not_used(run_after, files, result):
    assert run_after(lambda: write(files)) == (False, result)


ON_PATH = """import sys
from pathlib import Path
FOLDER = str(Path(__file__).resolve().parent / "more")
if FOLDER not in sys.path:
    sys.path.insert(0, FOLDER)
sys.path.append(sys.path[1])
import inner, triton
VALUE = f"{inner.VALUE},{sys.path.count(FOLDER)},{sys.path[1] == sys.path[-1]}"
"""


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"more/inner.py": "VALUE = 22"}, (True, "22,1,True unset old")),
        ({"more/triton.py": "FOUND = ['hidden']"}, (False, "3,1,True hidden")),
    ],
)
def test_a_spare_follows_the_folders_that_a_program_puts_on_its_path(run_after, files, expected):
    write({"helper.py": ON_PATH, "more/inner.py": "VALUE = 3"})
    assert run_after(lambda: write(files)) == expected


def test_a_spare_with_another_environment_is_not_used(run_after, monkeypatch):
    assert run_after(lambda: monkeypatch.setitem(os.environ, "MODE", "on")) == (False, "1 on old")


@pytest.mark.parametrize(
    ("main", "expected"),
    [
        ('"Doc."\nimport json, os.path as p\nprint()\nimport re', "import json;import os.path"),
        (
            "import os\nos.environ['A'] = '1'\nimport re",
            "import os;os.environ['A'] = '1';import re",
        ),
        ("from mine.inner import kernels\nimport re", "import csv;from json import dumps"),
        ("import mine\nimport re\nimport missing\nimport json", "import csv;import re"),
        ("import re\ndef broken(:\n    pass", "import re"),
        (
            "import sys\nsys.path.insert(0, 'mine/' + 'inner')\nimport a, re",
            "import sys;sys.path.insert(0, 'mine/inner');import csv;import re",
        ),
        ("import sys\nsys.path.insert(0, input())\nimport re", "import sys"),
        ("import sys\nsys.path.clear()\nimport re", "import sys"),
        ("import os\nA = os.system('false')\nimport re", "import os"),
        ("from mine import N as str\nA = str(1)\nimport re", "import csv"),
    ],
)
def test_only_imports_before_the_programs_own_code_are_made_ahead(
    tmp_path, monkeypatch, main, expected
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    write(
        {"main.py": main, "mine/__init__.py": "N = 4\nimport csv", "mine/inner/a.py": "import mine"}
    )
    write({"mine/inner/kernels.py": "from . import a\nfrom json import dumps\nBLOCK = f()"})
    monkeypatch.setattr("sys.orig_argv", ["python", "-m", "main", "--size", "4"])
    for first in ("main.py", "-m"):
        monkeypatch.setattr("sys.argv", [first, "--size", "4"])
        assert ";".join(leading_imports()) == expected
