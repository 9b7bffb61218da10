"""Time stepscope beside gzip -t, igzip -t and HolisticTraceAnalysis, on two cores, and print Markdown."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / "build" / "bench"
DATA = Path(os.environ.get("STEPSCOPE_DATA", ROOT.parent / "shared" / "data"))
TILER = DATA.parent / "tools" / "tile_trace.py"
SOURCE = DATA / "traces" / "sglang_prefill" / "sglang_Qwen3-8B_prefilldecode.json.gz"
HTA = "HolisticTraceAnalysis"
HTA_VERSION = "0.5.0"
COMMANDS = ("stepscope triage", "stepscope explain")


@dataclass(frozen=True)
class Cost:
    wall_s: float
    cpu_s: float
    peak_mb: float


@dataclass(frozen=True)
class Input:
    label: str
    folder: Path

    def traces(self) -> list[Path]:
        return sorted(self.folder.glob("*.json.gz"))


class ToolFailed(Exception):
    pass


def note(text: str) -> None:
    print(f"bench: {text}", file=sys.stderr, flush=True)


def cached(name: str, command: list[str]) -> Path:
    """A folder that `command` fills; {} in it stands for the folder, which gets its name only when whole."""
    folder = CACHE / name
    if not folder.exists():
        note(f"making {folder}")
        partial = CACHE / f"{name}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        subprocess.run([word.replace("{}", str(partial)) for word in command], check=True, stdout=subprocess.DEVNULL)
        partial.rename(folder)
    return folder


def sample(program: str, ranks: int, *flags: str) -> Path:
    name = "_".join(["sample", str(ranks), *(flag.lstrip("-") for flag in flags)])
    return cached(name, [program, "sample", "{}", "--ranks", str(ranks), *flags])


def tile(program: str, copies: int) -> Input:
    if TILER.exists() and SOURCE.exists():
        command = [sys.executable, str(TILER), str(SOURCE), str(copies), "{}/tile.json.gz"]
        return Input(f"{copies} copies", cached(f"tile_{copies}", command))
    steps = 6 * copies
    return Input(f"synthetic, {steps} steps", sample(program, 1, "--layers", "128", "--steps", str(steps)))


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


def measure_all(commands: dict[str, list[str]], repeats: int) -> dict[str, Cost | None]:
    """The quickest run of each, or None where it failed. They take turns, so that a busy spell hits all alike."""
    runs: dict[str, list[Cost]] = {name: [] for name in commands}
    for turn in range(repeats):
        for name, command in commands.items():
            if turn > 0 and (name == HTA or not runs[name]):
                continue
            try:
                runs[name].append(measure(command))
            except ToolFailed as failure:
                note(f"{name} failed, {failure}")
                runs[name] = []
    return {name: min(costs, key=lambda cost: cost.wall_s, default=None) for name, costs in runs.items()}


def commands_for(source: Input, program: str, hta_python: str | None) -> dict[str, list[str]]:
    traces = [str(path) for path in source.traces()]
    commands = {"gzip -t": ["gzip", "-t", *traces], "igzip -t": ["igzip", "-t", *traces]}
    for name in COMMANDS:
        commands[name] = [program, name.split()[1], str(source.folder)]
    if hta_python:
        commands[HTA] = [hta_python, str(ROOT / "bench" / "hta_triage.py"), str(source.folder)]
    return commands


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |")


Results = dict[Input, dict[str, Cost | None]]


def print_costs(results: Results) -> None:
    print_row("Input", "Command", "Wall, s", "CPU, s", "Peak, MB", "Wall / `gzip -t`", "Wall / `igzip -t`")
    print_row("---", "---", *["---:"] * 5)
    for source, costs in results.items():
        label = f"{source.label}, {sum(path.stat().st_size for path in source.traces()) / 1e6:.1f} MB"
        for name, cost in costs.items():
            if cost is None:
                print_row(label, f"`{name}`", "failed", *[""] * 4)
                continue
            bases = costs["gzip -t"], costs["igzip -t"]
            ratios = [f"{cost.wall_s / base.wall_s:.2f}" if base else "" for base in bases]
            print_row(label, f"`{name}`", f"{cost.wall_s:.2f}", f"{cost.cpu_s:.2f}", f"{cost.peak_mb:.0f}", *ratios)


def print_targets(results: Results) -> None:
    small, large, few, many = results
    gzip, igzip = results[large]["gzip -t"], results[large]["igzip -t"]
    print_row("Command", "Measure", "Result", "Target", "Met")
    print_row("---", "---", "---:", "---:", "---")
    for name in COMMANDS:
        on_small, on_large, on_few, on_many = (costs[name] for costs in results.values())
        if not (gzip and igzip and on_small and on_large and on_few and on_many):
            print_row(f"`{name}`", "a run failed", "", "", "no")
            continue
        rows = [
            (f"Wall time over `gzip -t`, {large.label}", on_large.wall_s / gzip.wall_s, 0.5),
            (f"Wall time over `igzip -t`, {large.label} (an aim)", on_large.wall_s / igzip.wall_s, 2),
            (f"Peak memory in MB, {large.label}", on_large.peak_mb, 300),
            # Ten times the events; a tenth more is allowed for noise.
            (f"Growth of CPU time, {small.label} to {large.label}", on_large.cpu_s / max(on_small.cpu_s, 0.01), 11),
            (f"Growth of peak memory, {few.label} to {many.label}", on_many.peak_mb / on_few.peak_mb, 2),
        ]
        for what, value, target in rows:
            print_row(f"`{name}`", what, f"{value:.2f}", f"at most {target}", "yes" if value <= target else "no")


def install_hta() -> str:
    command = [str(ROOT / "scripts" / "venv"), "hta", f"{HTA}=={HTA_VERSION}"]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip() + "/bin/python"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="the stepscope program, built for release")
    parser.add_argument("--repeats", type=int, default=3, help=f"runs of each command but {HTA} (default 3)")
    parser.add_argument(
        "--hta",
        choices=["none", "small", "both"],
        default="small",
        help=f"the tiles that {HTA} reads (default small; the large one takes minutes and many GB)",
    )
    flags = parser.parse_args()
    program = str(Path(flags.program).resolve())
    cores = sorted(os.sched_getaffinity(0))[:2]
    os.sched_setaffinity(0, cores)

    small, large = tile(program, 8), tile(program, 80)
    folders = [Input(f"{ranks} synthetic ranks", sample(program, ranks)) for ranks in (2, 64)]
    hta_python = None if flags.hta == "none" else install_hta()
    load = os.getloadavg()[0]
    results: Results = {}
    for source in (small, large, *folders):
        note(f"measuring {source.label}")
        with_hta = source == small or (source == large and flags.hta == "both")
        results[source] = measure_all(commands_for(source, program, hta_python if with_hta else None), flags.repeats)

    print(f"Quickest of {flags.repeats} on {len(cores)} cores; load average before the runs {load:.1f}.")
    if hta_python:
        print(f"{HTA} {HTA_VERSION} runs once: loading, temporal breakdown and kernel breakdown.")
    if small.label.startswith("synthetic"):
        print(f"The public traces are not in {DATA}, so synthetic ones stand in; the targets were set for the tiles.")
    print()
    print_costs(results)
    print()
    print_targets(results)
    return 1 if any(None in costs.values() for costs in results.values()) else 0


if __name__ == "__main__":
    sys.exit(main())
