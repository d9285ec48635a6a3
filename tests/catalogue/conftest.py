import contextlib

import pytest
import torch
from kprof_kernels import replay

from kprof.worker.interpreter import interpreting


@pytest.fixture(autouse=True)
def _interpret_on_the_cpu(request):
    """A test whose `device` is "cpu" runs in the interpreter, which also checks every access."""
    params = getattr(getattr(request.node, "callspec", None), "params", {})
    with interpreting() if params.get("device") == "cpu" else contextlib.nullcontext():
        yield


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    torch.manual_seed(0)
    return request.param


@pytest.fixture(autouse=True)
def _forget_replays():
    """A test may patch a planner, and must not get the launches of the test before."""
    replay._replays.clear()
