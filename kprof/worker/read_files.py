"""Tell whether anything has changed that this process has imported or read."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import sys
from pathlib import Path
from typing import Any

_State = tuple[int, int, int] | None
_NOT_FILES = ("/proc/", "/sys/", "/dev/")
_INSTALLED = (".pth", ".dist-info", ".egg-info", ".egg-link")


class ReadFiles:
    """Notes each file as Python opens it, and each module that it looks for, until `close`."""

    def __init__(self, import_folders: list[str]) -> None:
        loaded = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
        files = (sys.executable, str(Path(sys.prefix, "pyvenv.cfg")), *filter(None, loaded))
        self._states = {file: _state(file) for file in files}
        self._written: set[str] = set()
        self._packages = {name.partition(".")[0] for name in sys.modules}
        self._folders = {folder: _entries(folder) for folder in import_folders}
        self._is_open = True
        sys.addaudithook(self._on_event)

    def close(self) -> None:
        self._is_open = False

    def have_changed(self) -> bool:
        """Also true if an import would now find another module, or one where it found none."""
        read = self._states.keys() - self._written
        return any(_state(file) != self._states[file] for file in read) or any(
            name.partition(".")[0] in self._packages or name.endswith(_INSTALLED)
            for folder, entries in self._folders.items()
            for name in entries ^ _entries(folder)
        )

    def _on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._is_open:
            return
        if event == "import":
            self._packages.add(arguments[0].partition(".")[0])
            self._note(arguments[1], 0)  # the file of an extension module
        elif event == "open":
            self._note(arguments[0], arguments[2])

    def _note(self, path: object, flags: int) -> None:
        if not isinstance(path, (str, bytes, os.PathLike)):
            return
        file = os.fsdecode(path)
        if file.endswith(".pyc"):
            with contextlib.suppress(ValueError):
                file = importlib.util.source_from_cache(file)
        if flags & (os.O_WRONLY | os.O_RDWR):
            self._written.add(file)
        elif file not in self._states and not file.startswith(_NOT_FILES):
            self._states[file] = _state(file)


def _state(file: str) -> _State:
    """A file's change time moves with every edit, even one that keeps its size and its date."""
    try:
        status = Path(file).stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def _entries(folder: str) -> set[str]:
    try:
        return {path.name for path in Path(folder).iterdir()}
    except OSError:
        return set()
