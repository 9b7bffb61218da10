"""nsight_capture.py STEPSCOPE NSYS: a triage of a million kernels beside `nsys stats`, which only sums them.

The capture is a real one of vLLM, repeated. Exits with 1 if a target is missed.
"""

import contextlib
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path

from compare import MOST_CPU_GROWTH_10_TIMES_THE_COPIES, MOST_PEAK_MB, Cost, measure
from targets import Target, judge
from workloads import DATA, note

SOURCE = DATA / "captures/nsys/vllm_h100.sqlite"
COPIES = 100  # Each has 10,479 kernels.
EVENTS = [f"CUPTI_ACTIVITY_KIND_{kind}" for kind in ("KERNEL", "MEMCPY", "MEMSET", "GRAPH_TRACE", "RUNTIME")]


def repeated(folder: Path, copies: int) -> Path:
    path = Path(shutil.copyfile(SOURCE, folder / f"{copies}.sqlite"))
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        query = "SELECT max(end) - min(start), max(correlationId) FROM CUPTI_ACTIVITY_KIND_RUNTIME"
        length, correlations = database.execute(query).fetchone()
        shifts = {"start": length + 50_000_000, "end": length + 50_000_000, "correlationId": correlations + 1}
        for table in [*EVENTS, "NVTX_EVENTS"]:
            columns = [row[1] for row in database.execute(f"PRAGMA table_info({table})")]
            values = ",".join(
                f'"{name}" + :copy * {shifts[name]}' if name in shifts else f'"{name}"' for name in columns
            )
            (last,) = database.execute(f"SELECT max(rowid) FROM {table}").fetchone()
            insert = f"INSERT INTO {table} SELECT {values} FROM {table} WHERE rowid <= {last}"
            database.executemany(insert, [{"copy": copy} for copy in range(1, copies)])
        (kernels,) = database.execute(f"SELECT count(*) FROM {EVENTS[0]}").fetchone()
    print(f"{copies} copies: {kernels:,} kernels in {path.stat().st_size / 1e6:.0f} MB")
    return path


def best(*command: str | Path) -> Cost:
    cost = min((measure([str(word) for word in command]) for _ in range(3)), key=lambda cost: cost.wall_s)
    print(f"  {Path(command[0]).name}: {cost.wall_s:.2f} s, {cost.cpu_s:.2f} s of CPU, {cost.peak_mb:.0f} MB")
    return cost


def main(program: str, nsys: str) -> int:
    if not SOURCE.exists():
        note(f"skipped: it needs {SOURCE}; set STEPSCOPE_DATA")
        return 0
    with tempfile.TemporaryDirectory() as folder:
        small = best(program, "triage", repeated(Path(folder), COPIES // 10))
        path = repeated(Path(folder), COPIES)
        ours, theirs = best(program, "triage", path), best(nsys, "stats", "--report", "cuda_gpu_kern_sum", path)
    return judge(
        [
            Target("Triage over nsys stats, wall time", ours.wall_s / theirs.wall_s, "at most", 1),
            Target("Peak memory, MB", ours.peak_mb, "at most", MOST_PEAK_MB),
            Target(
                "CPU for 10 times the copies", ours.cpu_s / small.cpu_s, "at most", MOST_CPU_GROWTH_10_TIMES_THE_COPIES
            ),
        ]
    )


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
