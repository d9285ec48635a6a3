"""What `kprof nsys` adds to an eager training step, beside bare nsys.

Three processes take 30 short turns each on the GPU, as the host's speed drifts: alone, under nsys
and under kprof. It needs transformers.
"""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import kprof
from benchmarks.ratios import report
from kprof.processes.programs import require_tool

BARE = ("--trace=cuda,nvtx", "--sample=none", "--cpuctxsw=none")
PROGRAM = """
import pathlib, sys, time, torch
sys.modules["sklearn"] = None  # transformers would spend seconds on importing it
from transformers import LlamaConfig, LlamaForCausalLM
config = LlamaConfig(hidden_size=1024, intermediate_size=2816, num_hidden_layers=4,
                     num_attention_heads=8, num_key_value_heads=8, vocab_size=32000)
with torch.device("cuda"):
    model = LlamaForCausalLM(config).to(torch.bfloat16)
optimizer = torch.optim.AdamW(model.parameters(), fused=True)
ids = torch.randint(0, 32000, (4, 1024), device="cuda")

def step_ms():
    started = time.perf_counter()
    loss = model(input_ids=ids, labels=ids, use_cache=False).loss
    loss.backward()
    optimizer.step(), optimizer.zero_grad(), loss.item()
    return (time.perf_counter() - started) * 1e3

def wait_for(turn):
    deadline = time.monotonic() + 300
    while not (folder / str(turn)).exists():
        assert time.monotonic() < deadline, "another of the three has failed"
        time.sleep(0.005)

folder, place, turns = pathlib.Path(sys.argv[1]), int(sys.argv[2]), 3 * 31
step_ms(), step_ms()
(folder / str(place)).touch()
wait_for(0), wait_for(1)
for turn in range(place + 3, turns, 3):
    wait_for(turn - 1)
    step_ms()  # it wakes the GPU and the caches
    (folder / str(turn)).with_suffix(".ms").write_text(f"{step_ms()} {step_ms()}")
    (folder / str(turn)).touch()
wait_for(turns - 1)
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        (program := Path(name, "step.py")).write_text(PROGRAM)
        nsys = [str(require_tool("nsys")), "profile", *BARE, f"--output={name}/report"]
        ours = [sys.executable, "-m", "kprof", "nsys", "--json", "--out", name, "--"]
        command = [sys.executable, str(program), name]
        with (
            subprocess.Popen([*nsys, *command, "1"], stdout=subprocess.DEVNULL),
            subprocess.Popen([*ours, *command, "2"], stdout=subprocess.PIPE) as recording,
        ):
            subprocess.run([*command, "0"], check=True)
            alone_ms, bare_ms, ours_ms = (_median_ms(Path(name), place) for place in range(3))
            print(f"A step takes {alone_ms:.3g} ms with no tool")
            report("A step under kprof nsys", ours_ms, bare_ms, 1.1, "ms")
            capture = kprof.load(json.loads(recording.communicate()[0])["capture"])
        total = sum(row.launches for row in capture.kernels)
        tied = sum(row.launches for row in capture.kernels if row.op)
    print(f"{capture.manifest.hardware['gpu']}: {tied} of {total} launches have their op")
    print(*(note for note in capture.manifest.notes if "--no-torch-ops" in note))


def _median_ms(folder: Path, place: int) -> float:
    turns = (file for file in folder.glob("*.ms") if int(file.stem) % 3 == place)
    return statistics.median(float(word) for file in turns for word in file.read_text().split())


if __name__ == "__main__":
    main()
