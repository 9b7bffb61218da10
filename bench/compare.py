"""Time stepscope beside gzip -t, igzip -t and HolisticTraceAnalysis, on two cores, and print Markdown.

Exits with 1 if a target is missed or a command fails.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import workloads
from targets import Target, judge, print_row
from workloads import ROOT, Input, note

MOST_WALL_OVER_GZIP = 0.5
MOST_WALL_OVER_IGZIP_FRAME_HEAVY = 2.0
MOST_WALL_OVER_IGZIP_KERNEL_DENSE = 2.5
MOST_PEAK_MB = 300
MOST_CPU_GROWTH_10_TIMES_THE_COPIES = 11  # A tenth is allowed for noise.
MOST_PEAK_GROWTH_2_TO_64_RANKS = 2
MOST_CPU_GROWTH_8_TIMES_THE_PASS = 12  # Half is allowed for sorting and cache misses. A quadratic tends to 64.
MOST_PAGE_CPU_DEEP_OVER_SHALLOW = 1.5

GZIP, IGZIP = "gzip -t", "igzip -t"
TRIAGE, EXPLAIN, PAGE = "stepscope triage", "stepscope explain", "stepscope triage --format html"
HTA = "HolisticTraceAnalysis"
HTA_VERSION = "0.5.0"


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float


Run = tuple[Input, str]  # An input, and the name of a command.


class ToolFailed(Exception):
    pass


def measure(command: list[str]) -> Cost:
    # GNU time, since a child of this process would start with Python's own memory as its peak.
    with tempfile.NamedTemporaryFile("r") as report:
        start = time.perf_counter()
        timed = ["time", "-o", report.name, "-f", "%U %S %M", *command]
        done = subprocess.run(timed, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False)
        wall = time.perf_counter() - start
        if done.returncode != 0:
            raise ToolFailed(f"exit {done.returncode}: {done.stderr.strip()[-300:]}")
        user, system, peak_kib = map(float, report.read().split())
    return Cost(wall, user + system, peak_kib * 1024 / 1e6)


def install_hta() -> str:
    command = [str(ROOT / "scripts" / "venv"), "hta", f"{HTA}=={HTA_VERSION}"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip() + "/bin/python"


class Bench:
    def __init__(self, program: str, repeats: int, hta: str) -> None:
        self.program, self.repeats, self.hta = program, repeats, hta
        self.costs: dict[Run, Cost | None] = {}  # None where the command failed.

    def command(self, source: Input, name: str) -> list[str]:
        if name == HTA:
            return [install_hta(), str(ROOT / "bench" / "hta_triage.py"), str(source.folder)]
        if name in (GZIP, IGZIP):
            return [*name.split(), *map(str, source.traces())]
        return [self.program, *name.split()[1:], str(source.folder)]

    def take_turns(self, sources: list[Input], names: list[str], repeats: int | None = None) -> None:
        """Keeps the quickest run of each, with the highest peak of all. In turns, a busy spell hits all alike."""
        note(f"measuring {', '.join(names)} on {'; '.join(source.label for source in sources)}")
        runs: dict[Run, list[Cost]] = {(source, name): [] for source in sources for name in names}
        for _ in range(repeats or self.repeats):
            for run in list(runs):
                try:
                    runs[run].append(measure(self.command(*run)))
                except ToolFailed as failure:
                    note(f"{run[1]} failed, {failure}")
                    self.costs[run] = None
                    del runs[run]
        for run, costs in runs.items():
            quickest = min(costs, key=lambda cost: cost.wall_s)
            self.costs[run] = replace(quickest, peak_mb=max(cost.peak_mb for cost in costs))

    def ratio(self, figure: str, run: Run, base: Run) -> float | None:
        above, below = self.costs.get(run), self.costs.get(base)
        # GNU time counts in hundredths of a second, so a short run may have none.
        return float(getattr(above, figure) / max(getattr(below, figure), 0.01)) if above and below else None

    def wall_target(self, source: Input, name: str, base: str, limit: float) -> Target:
        ratio = self.ratio("wall_s", (source, name), (source, base))
        return Target(f"`{name}`: wall time over `{base}`, {source.label}", ratio, "at most", limit)

    def peak_target(self, source: Input, name: str) -> Target:
        cost = self.costs[source, name]
        peak = cost.peak_mb if cost else None
        return Target(f"`{name}`: peak memory in MB, {source.label}", peak, "at most", MOST_PEAK_MB)

    def growth_target(self, figure: str, small: Input, large: Input, name: str, limit: float) -> Target:
        what = {"cpu_s": "CPU time", "peak_mb": "peak memory"}[figure]
        ratio = self.ratio(figure, (large, name), (small, name))
        return Target(f"`{name}`: {what}, {large.label} over {small.label}", ratio, "at most", limit)

    def print_costs(self) -> None:
        print_row("Input", "Command", "Wall, s", "CPU, s", "Peak, MB", f"Wall / `{GZIP}`", f"Wall / `{IGZIP}`")
        print_row("---", "---", *["---:"] * 5)
        for (source, name), cost in self.costs.items():
            label = f"{source.label}, {sum(path.stat().st_size for path in source.traces()) / 1e6:.1f} MB"
            if cost is None:
                print_row(label, f"`{name}`", "failed", *[""] * 4)
                continue
            ratios = (self.ratio("wall_s", (source, name), (source, base)) for base in (GZIP, IGZIP))
            cells = ["" if ratio is None else f"{ratio:.2f}" for ratio in ratios]
            print_row(label, f"`{name}`", f"{cost.wall_s:.2f}", f"{cost.cpu_s:.2f}", f"{cost.peak_mb:.0f}", *cells)


def frame_heavy(bench: Bench) -> list[Target]:
    small, large = (workloads.frame_heavy(bench.program, copies) for copies in (8, 80))
    bench.take_turns([small, large], [GZIP, IGZIP, TRIAGE, EXPLAIN])
    if bench.hta != "none":
        bench.take_turns([small, large] if bench.hta == "both" else [small], [HTA], repeats=1)
    return [
        target
        for name in (TRIAGE, EXPLAIN)
        for target in (
            bench.wall_target(large, name, GZIP, MOST_WALL_OVER_GZIP),
            bench.wall_target(large, name, IGZIP, MOST_WALL_OVER_IGZIP_FRAME_HEAVY),
            bench.peak_target(large, name),
            bench.growth_target("cpu_s", small, large, name, MOST_CPU_GROWTH_10_TIMES_THE_COPIES),
        )
    ]


def kernel_dense(bench: Bench) -> list[Target]:
    dense = workloads.kernel_dense(bench.program, 80)
    bench.take_turns([dense], [IGZIP, TRIAGE])
    return [
        bench.wall_target(dense, TRIAGE, IGZIP, MOST_WALL_OVER_IGZIP_KERNEL_DENSE),
        bench.peak_target(dense, TRIAGE),
    ]


def many_ranks(bench: Bench) -> list[Target]:
    few, many = (workloads.sample(bench.program, ranks) for ranks in (2, 64))
    names = [TRIAGE, EXPLAIN]
    bench.take_turns([few, many], names)
    return [bench.growth_target("peak_mb", few, many, name, MOST_PEAK_GROWTH_2_TO_64_RANKS) for name in names]


def long_pass(bench: Bench) -> list[Target]:
    short, long = workloads.one_pass(100_000), workloads.one_pass(800_000)
    bench.take_turns([short, long], [TRIAGE])
    return [bench.growth_target("cpu_s", short, long, TRIAGE, MOST_CPU_GROWTH_8_TIMES_THE_PASS)]


def deep_stacks(bench: Bench) -> list[Target]:
    shallow, deep = workloads.stacks(deep=False), workloads.stacks(deep=True)
    bench.take_turns([shallow, deep], [PAGE])
    return [bench.growth_target("cpu_s", shallow, deep, PAGE, MOST_PAGE_CPU_DEEP_OVER_SHALLOW)]


PARTS = {"frames": frame_heavy, "dense": kernel_dense, "ranks": many_ranks, "pass": long_pass, "stacks": deep_stacks}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the stepscope program, built for release")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS), help="the parts to run (default all)")
    parser.add_argument("--repeats", type=int, default=3, help=f"runs of each command but {HTA} (default 3)")
    parser.add_argument(
        "--hta",
        choices=["none", "small", "both"],
        default="small",
        help=f"the frame-heavy traces that {HTA} reads (default small; the large one takes minutes and many GB)",
    )
    flags = parser.parse_args()
    if flags.repeats < 1:
        parser.error("--repeats must be at least 1")
    cores = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, cores)

    load = os.getloadavg()[0]
    bench = Bench(str(Path(flags.program).resolve()), flags.repeats, flags.hta)
    targets = [target for part in flags.only for target in PARTS[part](bench)]

    print(f"Quickest of {flags.repeats} on {len(cores)} cores; load average before the runs {load:.1f}.")
    if any(name == HTA for _, name in bench.costs):
        print(f"{HTA} {HTA_VERSION} runs once: loading, temporal breakdown and kernel breakdown.")
    print()
    bench.print_costs()
    return judge(targets) or int(None in bench.costs.values())


if __name__ == "__main__":
    sys.exit(main())
