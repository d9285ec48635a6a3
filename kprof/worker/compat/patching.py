"""Replace attributes in a way that can be undone, as `kprof.record` must."""

from __future__ import annotations

import bisect
import functools
import threading
from collections.abc import Callable, MutableMapping
from contextlib import ExitStack
from typing import Any

from kprof.worker.compat.names import missing, private

Wrapper = Callable[..., Any]  # takes the function that it stands in for, then that one's arguments

PERMANENT = ExitStack()  # never closed: for patches that last as long as the process


def replace(undo: ExitStack, owner: Any, name: str, value: object) -> None:
    """Set an attribute, which need not exist yet, until `undo` is closed."""
    if name in vars(owner):
        undo.callback(setattr, owner, name, vars(owner)[name])
    else:
        undo.callback(delattr, owner, name)
    setattr(owner, name, value)


def replace_item(undo: ExitStack, table: MutableMapping[Any, Any], key: Any, value: object) -> None:
    """Set an entry of a mapping until `undo` is closed."""
    if key in table:
        undo.callback(table.__setitem__, key, table[key])
    else:
        undo.callback(table.pop, key, None)
    table[key] = value


def wrap(undo: ExitStack, owner: Any, name: str, wrapper: Wrapper) -> None:
    """Send calls of a function to `wrapper`, with the original as its first argument."""
    if not hasattr(owner, name):
        raise missing(f"{getattr(owner, '__name__', type(owner).__name__)}.{name}")
    original, undone = getattr(owner, name), threading.Event()

    @functools.wraps(original)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True  # from pytest
        # A program may have kept it, with `from ... import`.
        if undone.is_set():
            return original(*args, **kwargs)
        return wrapper(original, *args, **kwargs)

    def unwrap() -> None:
        undone.set()
        # A wrapper that the program has put around this one stays.
        if getattr(owner, name, None) is wrapped:
            restore.close()

    restore = ExitStack()
    replace(restore, owner, name, wrapped)
    undo.callback(unwrap)


class SharedPatch:
    """A function that several parts of kprof wrap. It is patched once, while any of them does."""

    def __init__(self, owner: str, name: str) -> None:
        self._owner, self._name = owner, name  # `owner` is a path for `private`
        self._wrappers: list[tuple[int, Wrapper]] = []
        self._undo = ExitStack()

    def subscribe(self, undo: ExitStack, layer: int, wrapper: Wrapper) -> None:
        """Like `wrap`. A lower layer is further out, and within a layer the later one is."""
        if not self._wrappers:
            wrap(self._undo, private(self._owner), self._name, self._call)
        bisect.insort_left(self._wrappers, (layer, wrapper), key=lambda entry: entry[0])
        undo.callback(self._unsubscribe, (layer, wrapper))

    @property
    def is_patched(self) -> bool:
        return bool(self._wrappers)

    def has(self, layer: int) -> bool:
        return any(entry[0] == layer for entry in self._wrappers)

    def _unsubscribe(self, entry: tuple[int, Wrapper]) -> None:
        self._wrappers.remove(entry)
        if not self._wrappers:
            self._undo.close()

    def _call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        for _, wrapper in reversed(self._wrappers):
            function = functools.partial(wrapper, function)
        return function(*args, **kwargs)
