"""`torch.compile` with no GPU. `benchmarks/exactness.py` compares it with a real run."""

import itertools
import re
from pathlib import Path

import pytest
import torch
from rich.console import Console
from torch.fx.experimental.proxy_tensor import make_fx

import kprof
from kprof.analyse.links import link
from kprof.capture.capture import Capture
from kprof.records.finding import Finding
from kprof.records.gpus import find_gpu
from kprof.tui.draw.inspector import inspect
from kprof.views.findings import render
from kprof.worker.compat.torch.fake.attention import choose_kernel
from kprof.worker.virtual import virtual_gpu


@pytest.fixture(scope="module")
def users_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("inductor")


@pytest.fixture(scope="module")
def ran(kprof_in, programs, users_cache):
    env = {"TORCHINDUCTOR_CACHE_DIR": str(users_cache)}
    return kprof_in(programs, "ir", "compiled.py", "--json", env=env)


@pytest.fixture(scope="module")
def line(programs):
    lines = (programs / "compiled.py").read_text().splitlines()
    return lambda word: 1 + next(at for at, text in enumerate(lines) if text.endswith(f"# {word}"))


def builds(ran, word):
    return [build for build in ran.json["builds"] if word in build["kernel"]]


def test_forward_and_backward_kernels_lead_to_the_models_lines(ran, line):
    forward = builds(ran, "poi_fused_mul_tanh")[0]
    backward = builds(ran, "tanh_backward")[0]
    for build in (forward, backward):
        assert {line("scales"), line("squashes")} <= {at["line"] for at in build["origins"]}
        assert {at["file"].rpartition("/")[2] for at in build["origins"]} == {"compiled.py"}
        assert build["code_hash"] and build["launched_at"] in build["origins"]
    assert forward["grid"] == [2 * 4 * 64 * 32 // forward["params"]["XBLOCK"], 1, 1]
    source = kprof.load(ran.json["capture"]).source(forward["file"]).splitlines()
    assert source[forward["line"] - 1].startswith(f"def {forward['kernel']}(")


def test_a_users_kernel_inside_a_graph_keeps_its_own_file(ran):
    own = builds(ran, "scale")[0]
    assert own["params"]["TAG"] == "inside" and own["exact"]
    assert own["file"].endswith("own_kernels.py") and own["code_hash"]


def test_a_step_has_its_counts_and_its_breaks(ran, line):
    step = ran.json["steps"][0]
    assert (step["function"], step["graphs"], step["backward"]) == ("step", 2, True)
    # own, mul, tanh, attention; then attention's and tanh's gradients, mul and sum.
    assert (step["eager_kernels"], step["library_calls"]) == (8, 2)
    assert step["compiled_kernels"] == step["triton_kernels"] + 2 < 8
    (at,) = step["graph_breaks"]
    assert at["line"] == line("breaks") and "print" in at["reason"]


def test_both_are_printed(ran, line, cli):
    shown = " ".join(cli("show", ran.json["capture"]).out.split())
    assert f"Graph break at compiled.py:{line('breaks')}" in shown
    assert f"compiled.py:{line('scales')},{line('squashes')}" in shown and "~8" in shown


def test_the_inspector_has_the_text_of_the_models_lines(ran, line):
    capture = kprof.load(ran.json["capture"])
    linked = link(capture, capture.build(builds(ran, "poi_fused_mul_tanh")[0]["id"]))
    drawn = inspect(linked, linked.compiled["sass"], 0, 120)
    shown = "\n".join("".join(text for text, _ in row) for row in drawn)
    assert re.search(rf"compiled.py:{line('squashes')} .*tanh", shown.partition("fused from")[2])


def test_what_depends_on_timing_is_inexact(ran):
    tuned = builds(ran, "fused_cos")
    assert len(tuned) == 2 and {build["autotune"] for build in tuned} == {"candidate"}
    assert all("keeps the fastest" in build["inexact_reason"] for build in tuned)
    assert all(build["estimate"]["assumptions"] == [] for build in builds(ran, "relu"))
    (after_matmul,) = builds(ran, "relu")
    assert not after_matmul["exact"] and "pad a matmul" in after_matmul["inexact_reason"]


def test_library_calls_and_a_graph_that_failed_are_named(ran, line):
    reasons = {row["kernel"]: row["reason"] for row in ran.json["unseen"]}
    assert {"torch.mm", "torch.scaled_dot_product_cudnn_attention_backward"} <= reasons.keys()
    assert "planted" in reasons[f"the graph of `<lambda>` at compiled.py:{line('fails')}"]
    eager = builds(ran, "scale")[-1]
    assert eager["params"]["TAG"] == "eager" and not eager["exact"]


def test_the_users_own_cache_stays_empty(ran, users_cache):
    assert not [path for path in users_cache.rglob("*") if path.is_file()]


class Cube(torch.autograd.Function):
    @staticmethod
    def forward(context, factor, x):
        context.save_for_backward(x)
        return factor * x**3, x + 1

    @staticmethod
    def backward(context, gradient, unused):
        return None, gradient * context.saved_tensors[0] + unused


def gradients(x, bias, other):
    hidden = (x + bias.double()).sin()
    hidden.register_hook(lambda gradient: gradient * 2)
    first, second = hidden.chunk(2)
    loss = (Cube.apply(2, first)[0] * second * first.exp()).sum() + other.cos().sum() + x[0].sum()
    return torch.autograd.grad(loss, (x, bias))


def test_fake_cuda_tensors_get_the_backward_pass_of_torchs_own_engine():
    def traced(device):
        inputs = [torch.empty(shape, device=device).requires_grad_() for shape in ((4, 8), 8, 3)]
        graph = make_fx(gradients, tracing_mode="fake")(*inputs).graph
        nodes = [node for node in graph.nodes if node.op == "call_function"]
        return [(node.name, [input.name for input in node.all_input_nodes]) for node in nodes]

    expected = traced("cpu")
    with virtual_gpu(find_gpu("h100")):
        assert traced("cuda") == expected


def test_attention_gets_the_kernel_that_it_got_on_an_h100(monkeypatch):
    """The file has the initial of `torch._fused_sdp_choice` for each case, from torch 2.11."""
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (9, 0))
    chosen, either = "", (False, True)
    for dtype, width, (rows, keys), masked, causal, dropout, grouped, _grad in itertools.product(
        (torch.bfloat16, torch.float16, torch.float32),
        (20, 64, 128, 160, 256, 512),
        ((128, 128), (100, 100), (1, 77), (64, 1), (64, 256)),
        (None, "bool", "float"),
        *(either, (0.0, 0.1), either, either),
    ):
        if not (masked and causal):
            query = torch.empty(2, 4, rows, width, dtype=dtype, device="meta")
            key = torch.empty(2, 2 if grouped else 4, keys, width, dtype=dtype, device="meta")
            mask = masked and torch.empty(2, 1, rows, keys, device="meta")
            chosen += choose_kernel(query, key, key, mask, dropout, causal, grouped)[0]
    recorded = Path(__file__).parent.parent / "data" / "attention_kernels_h100.txt"
    assert chosen == "".join(recorded.read_text().split())


def test_the_side_of_a_cond_that_was_not_taken_is_named(ran):
    (row,) = (row for row in ran.json["unseen"] if "inside a compiled graph" in row["reason"])
    sides = [row["kernel"], *(build["kernel"] for build in ran.json["builds"])]
    assert all(any(word in kernel for kernel in sides) for word in ("log1p", "atan"))
    assert not any(build["exact"] for word in ("log1p", "atan") for build in builds(ran, word))


def test_a_finding_in_a_generated_kernel_names_the_models_line(ran, line):
    capture = kprof.load(ran.json["capture"])
    build = capture.build(builds(ran, "poi_fused_mul_tanh")[0]["id"])
    finding = Finding(
        rule="spill",
        kernel=build.kernel,
        file=build.file,
        line=build.line,
        message="",
        fix="",
        build=build.id,
    )
    sections = {"builds": capture.builds, "findings": [finding]}
    with (console := Console(width=200)).capture() as shown:
        console.print(*render(Capture(capture.manifest, capture.path, sections)))
    assert f"from compiled.py:{line('scales')},{line('squashes')}." in shown.get()
