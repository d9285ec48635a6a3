"""Keep Python's collector away from the objects that libraries make as they are imported.

It would go through torch's again and again, for half a second at exit alone. What is frozen is
never finalised, so this is done only before any code of the program's own has run.
"""

from __future__ import annotations

import atexit
import ctypes
import gc
import os
import re

from kprof.worker.compat.imports import when_imported
from kprof.worker.leading_imports import leading_imports, own_modules, program_on_path


def freeze_once_torch_is_imported() -> None:
    """Do so if this process's program begins by importing torch."""
    if not gc.isenabled():
        return
    with program_on_path():
        statements = leading_imports()
    if any(re.match(r"(import|from) torch\b", statement) for statement in statements):
        gc.disable()
        when_imported("torch", freeze)


def freeze() -> None:
    """Freeze every object that there is now."""
    # Python clears the globals of a module that is still alive at exit, and so closes its files.
    lasting: list[object] = [*own_modules()]
    lasting.append(lasting)
    gc.freeze()
    gc.enable()
    atexit.register(_mute_c_errors)


def _mute_c_errors() -> None:
    """Keep nanobind, which newer Tritons use, from listing what is frozen as leaks at exit."""
    libc = ctypes.CDLL(None)
    libc.fopen.restype = ctypes.c_void_p
    if nowhere := libc.fopen(os.devnull.encode(), b"w"):
        ctypes.c_void_p.in_dll(libc, "stderr").value = nowhere
