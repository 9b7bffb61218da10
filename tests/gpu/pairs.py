"""pairs.py FAULT SIDE FOLDER: records a small decode loop with a fault (before) or without it (after).

Writes the trace, and the same loop's unprofiled step time as a benchmark's result.
"""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

FAULTS = {"graphs": "host", "fusion": "fusion", "host_stall": "host"}  # And the kind of finding that should name each.
BATCH, WIDTH, LAYERS = 8, 1024, 24
WARM_UP, TIMED, TRACED = 20, 200, 12
STALL_S = 0.002
TOLERANCE = 0.25


def build_mask():
    end = time.perf_counter() + STALL_S
    while time.perf_counter() < end:
        sum(range(2000))  # Few calls, so that recording stacks adds little.


def make_step(torch, fault, faulty, device):
    functional = torch.nn.functional

    def matrix(rows, columns):
        return torch.randn(rows, columns, device=device, dtype=torch.bfloat16) / columns**0.5

    weights = [(matrix(4 * WIDTH, WIDTH), matrix(WIDTH, 4 * WIDTH)) for _ in range(LAYERS)]
    source, scale = matrix(BATCH, WIDTH), matrix(1, WIDTH)[0]

    def norm(hidden):
        if fault == "fusion" and faulty:
            return hidden * torch.rsqrt(hidden.pow(2).mean(-1, keepdim=True) + 1e-6) * scale
        return functional.rms_norm(hidden, (WIDTH,), scale, 1e-6)

    def forward():
        hidden = source
        for up, down in weights:
            hidden = torch.addmm(hidden, functional.silu(functional.linear(norm(hidden), up)), down.t())
        return hidden.argmax(-1)

    tokens = forward()  # The libraries set themselves up on first use, which a capture forbids.
    graph = None
    if device == "cuda" and not (fault == "graphs" and faulty):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            tokens = forward()

    def step():
        if fault == "host_stall" and faulty:
            build_mask()
        with torch.profiler.record_function(f"step[DECODE bs={BATCH}]"):
            if graph:
                graph.replay()
            (tokens if graph else forward()).tolist()

    return step


def record(fault, side, folder):
    import torch

    torch.set_grad_enabled(False)
    step = make_step(torch, fault, side == "before", "cuda" if torch.cuda.is_available() else "cpu")
    times = []
    for _ in range(WARM_UP + TIMED):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    with torch.profiler.profile(with_stack=True, record_shapes=True) as profile:
        for _ in range(TRACED):
            step()
    folder.mkdir(parents=True, exist_ok=True)
    profile.export_chrome_trace(str(folder / "trace.json.gz"))
    result = {"completed": BATCH, "max_concurrency": BATCH, "total_input_tokens": BATCH}
    result |= {"total_output_tokens": BATCH * TIMED, "median_itl_ms": 1000 * statistics.median(times[WARM_UP:])}
    (folder / "unprofiled.json").write_text(json.dumps(result))


def judge(stepscope, fault, folder):
    """Holds triage's saving for a recorded pair against what removing the fault gained without the profiler."""

    def report(*words):
        return json.loads(subprocess.check_output([stepscope, *words, "--format", "json"]))

    before, after = folder / "before", folder / "after"
    step_ms = [json.loads((side / "unprofiled.json").read_text())["median_itl_ms"] for side in (before, after)]
    measured_us = 1000 * (step_ms[0] - step_ms[1])
    finding = next((row for row in report("triage", before)["findings"] if row["kind"] == FAULTS[fault]), None)
    predicted_us = finding["saving_ns"] / 1000 if finding else 0
    verdict = report("diff", before, after)["stages"][0]["verdict"]
    agrees = abs(predicted_us - measured_us) <= TOLERANCE * measured_us and verdict == "faster"
    return {"predicted_us": round(predicted_us), "measured_us": round(measured_us), "diff": verdict, "agrees": agrees}


if __name__ == "__main__":
    record(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
