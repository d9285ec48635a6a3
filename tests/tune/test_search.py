"""The search, given the times that every config took on an H100."""

import itertools
import json
from pathlib import Path

from kprof.analyse.tuning.time_model import TimeModel, coordinates

RECORD = Path(__file__).parents[2] / "benchmarks" / "tuning_h100.json"
SIDES = (32, 64, 128, 256)


def test_the_best_tiles_of_a_product_are_found_with_no_prior():
    _, *recorded = json.loads(RECORD.read_text())["matmul"]
    values = itertools.product(SIDES, SIDES, SIDES[:3], (4, 8), (2, 3, 4))
    configs = [dict(zip("MNKWS", own, strict=True)) for own in values]
    times = {}
    # All that is known beforehand is what cannot fit.
    is_open = [time is not None for time in recorded]
    for _ in range(6):
        model = TimeModel(coordinates(configs), [0] * len(configs), times)
        for at in model.choose(is_open, 16, is_thorough=True):
            times[at], is_open[at] = recorded[at], False
    assert min(times.values()) <= 1.03 * min(filter(None, recorded))
