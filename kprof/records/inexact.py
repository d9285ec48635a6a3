"""The reasons for an inexact build that leave no doubt about its launch's arguments.

Any other reason, such as a placeholder, may have changed its sizes too.
"""

from __future__ import annotations

from kprof.records.build import Build

TUNED = "Inductor times several configs of this kernel on the GPU, and keeps the fastest"
SEARCHED = "Inductor's coordinate descent starts from this config, and goes on by timing"
PADDING = "Inductor decides by timing whether to pad a matmul of its graph"
CHOICE = "Inductor picks its graph's matmuls, convolutions or attention by timing"
FUSION = "Inductor decides by timing what to fuse"
ATTENTION = "the kernel that attention uses depends on the GPU's cuDNN"


def has_real_sizes(build: Build) -> bool:
    reasons = (TUNED, SEARCHED, PADDING, CHOICE, FUSION, ATTENTION)
    return build.exact or build.inexact_reason in reasons
