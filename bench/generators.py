"""Traces of extreme shapes, on which a cost that grows faster than the input would show."""

import random
from collections.abc import Iterator
from pathlib import Path

from tiling import write_trace

HEADER = {"schemaVersion": 1, "stepscope_synthetic": 1}
FIRST_US = 1_000_000
LAUNCH_EVERY_US = 20

LAYER = ("rms_norm_kernel", "qkv_gemm_bf16", "flash_fwd_kernel", "out_gemm_bf16", "rms_norm_kernel", "mlp_gemm_bf16")
SLOW_LAYER_EVERY = 1000


def span(category: str, name: str, start: float, duration: float, arguments: str = "") -> str:
    place = '"pid": 0, "tid": 7' if category == "kernel" else '"pid": 41, "tid": 41'
    return (
        f'  {{\n    "ph": "X", "cat": "{category}", "name": "{name}", {place},\n'
        f'    "ts": {FIRST_US + start:.3f}, "dur": {duration:.3f},\n    "args": {{\n      {arguments}\n    }}\n  }}'
    )


def kernel(name: str, start: float, duration: float, correlation: int) -> str:
    return span("kernel", name, start, duration, f'"device": 0, "stream": 7, "correlation": {correlation}')


def one_pass(kernels: int) -> Iterator[str]:
    yield span("user_annotation", "step[DECODE bs=1]", 0, 100)
    yield span("cuda_runtime", "cudaGraphLaunch", 10, 50, '"correlation": 1')
    for index in range(kernels):
        layer, position = divmod(index, len(LAYER))
        is_slow = layer % SLOW_LAYER_EVERY == SLOW_LAYER_EVERY - 1
        yield kernel(LAYER[position], 100 + index * LAUNCH_EVERY_US, 15 if is_slow else 5, 1)


def write_one_pass(kernels: int, path: Path) -> None:
    """One replay of a graph whose layers are alike, but for a fixed share of slow ones.

    Both the layers and the slow ones grow with `kernels`, so work over all layers for each slow one is quadratic.
    """
    write_trace(path, HEADER, one_pass(kernels))


def stacks(outer_frames: int, nested: bool, launches: int) -> Iterator[str]:
    end = outer_frames + launches * LAUNCH_EVERY_US
    yield span("user_annotation", "step[EXTEND bs=1 toks=512]", 0, end + outer_frames)
    for depth in range(outer_frames):
        duration = end + outer_frames - 2 * depth if nested else 0.5
        yield span("python_function", f"app/outer.py({depth + 1}): level_{depth}", depth, duration)
    choices = random.Random(1)
    for index in range(launches):
        start = outer_frames + index * LAUNCH_EVERY_US
        caller, callee = choices.randrange(300), choices.randrange(300)
        yield span("python_function", f"app/callers.py({caller + 1}): caller_{caller}", start, 18)
        yield span("python_function", f"app/callees.py({callee + 1}): callee_{callee}", start + 1, 16)
        yield span("cuda_runtime", "cudaLaunchKernel", start + 2, 4, f'"correlation": {index + 1}')
        yield kernel(LAYER[index % len(LAYER)], start + 8, 10, index + 1)


def write_stacks(outer_frames: int, nested: bool, path: Path, launches: int = 100_000) -> None:
    """Launches from many different pairs of functions, so that few have the same stack.

    The outer frames enclose them all if `nested`, and else follow one another before the first. Nothing else differs.
    """
    write_trace(path, HEADER, stacks(outer_frames, nested, launches))
