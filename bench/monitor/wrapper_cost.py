"""What `stepscope run` costs beside an engine with 5,000 series, first with a quiet console, then a talkative one.

Prints CPU time, memory and the time to answer /signals. Exits with 1 if a target is missed.
"""

import argparse
import mmap
import pathlib
import socket
import statistics
import sys
import tempfile
import time

ROOT = pathlib.Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "bench"), str(ROOT / "tests/monitor")]
import harness  # noqa: E402
from targets import Target, judge  # noqa: E402

MOST_PERCENT_OF_A_CORE = 1  # At 100 console lines a second.
MOST_SUMMED_RSS_MB = 50
MOST_SIGNALS_CPU_MS = 10

PRESENT_FILE = 1 << 63 | 1 << 61
# A line a second until it has input; then 100, as from an access log under load.
ENGINE = """
import select, sys, time
while True:
    print('(APIServer pid=1) INFO:     127.0.0.1:38634 - "POST /v1/completions HTTP/1.1" 200 OK', flush=True)
    select.select([sys.stdin], [], [], 1)
    time.sleep(0.01)
"""


def make_page(series: int) -> str:
    """A tenth are histograms of 20 buckets; the rest are counters and gauges in equal parts."""
    lines = []
    for family in range(series // 50):
        kind = "histogram" if family % 10 == 0 else "counter" if family % 2 else "gauge"
        name = f"vllm:some_figure_{family}" + ("_total" if kind == "counter" else "")
        lines += [f"# HELP {name} What it measures.", f"# TYPE {name} {kind}"]
        for engine in range(50):
            labels = f'engine="{engine}",model_name="Qwen/Qwen3-32B"'
            if kind != "histogram":
                lines.append(f"{name}{{{labels}}} {engine * 1234.5}")
                continue
            bounds = [str(0.001 * 2**i) for i in range(19)] + ["+Inf"]
            lines += [f'{name}_bucket{{{labels},le="{bound}"}} {100.0 * i}' for i, bound in enumerate(bounds)]
            lines += [f"{name}_count{{{labels}}} 1900.0", f"{name}_sum{{{labels}}} 292.6947829723358"]
    return "\n".join(lines) + "\n"


def cpu_seconds(pids: list[int]) -> float:
    """From the scheduler, so time spent waiting for a core does not count."""
    tasks = [task for pid in pids for task in pathlib.Path(f"/proc/{pid}/task").iterdir()]
    return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9


def share_of_core(pids: list[int], seconds: float) -> float:
    before = cpu_seconds(pids)
    time.sleep(seconds)
    return (cpu_seconds(pids) - before) / seconds


def memory_mb(pids: list[int], key: str) -> float:
    lines = [line for pid in pids for line in pathlib.Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.startswith(key + ":")) * 1024 / 1e6


def file_pages(pid: int) -> set[int]:
    """The resident pages of programs and libraries. A forked process has the same pages at the same addresses."""
    pages: set[int] = set()
    with open(f"/proc/{pid}/pagemap", "rb") as pagemap:
        for line in pathlib.Path(f"/proc/{pid}/maps").read_text().splitlines():
            if "/" in line:
                first, end = (int(address, 16) // mmap.PAGESIZE for address in line.split()[0].split("-"))
                pagemap.seek(8 * first)
                entries = memoryview(pagemap.read(8 * (end - first))).cast("Q")
                pages.update(page for page, entry in enumerate(entries, first) if entry & PRESENT_FILE == PRESENT_FILE)
    return pages


def time_request(url: str, path: str, pids: list[int]) -> tuple[float, float, int]:
    """Medians of wall and server CPU milliseconds, and the reply's size."""
    walls, cpus, buffer, size = [], [], bytearray(1 << 20), 0
    for _ in range(31):
        cpu, start, size = cpu_seconds(pids), time.perf_counter(), 0
        with socket.create_connection(("127.0.0.1", int(url.rsplit(":", 1)[1]))) as connection:
            connection.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
            while count := connection.recv_into(buffer):
                size += count
        walls.append(time.perf_counter() - start)
        time.sleep(0.02)
        cpus.append(cpu_seconds(pids) - cpu)
    return statistics.median(walls) * 1e3, statistics.median(cpus) * 1e3, size


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--seconds", type=float, default=90, help="windows keep growing for an hour, most in the first 70 s"
    )
    seconds = parser.parse_args().seconds
    page = make_page(5000)
    with (
        tempfile.TemporaryDirectory() as folder,
        harness.Site(page) as site,
        open("/dev/null", "wb") as nowhere,
        harness.Wrapper(folder, [sys.executable, "-c", ENGINE], ["--metrics-port", site.port], stdout=nowhere) as run,
    ):
        signals = run.await_signals(lambda signals: len(signals["metrics"]) > 5000)
        pids = [run.pid, *(set(harness.children(run.pid)) - {signals["engine"]["pid"]})]
        scrapes = len(site.requests)
        quiet = share_of_core(pids, seconds / 2)
        run.stdin.write(b"\n")
        talkative = share_of_core(pids, seconds / 2)
        scrapes = len(site.requests) - scrapes
        times = {path: time_request(run.url, path, pids) for path in ("/signals", "/signals?window=60s", "/metrics")}
        private, summed = memory_mb(pids, "Anonymous"), memory_mb(pids, "Rss")
        resident = private + len(set().union(*map(file_pages, pids))) * mmap.PAGESIZE / 1e6
        print(f"{len(signals['metrics'])} series; {scrapes} scrapes of {len(page) / 1e6:.1f} MB in {seconds:.0f} s")
        print(f"CPU, both processes   {quiet:.2%} of a core at one console line a second, {talkative:.2%} at 100")
        print(f"memory, both          {resident:.1f} MB with shared pages once, {private:.1f} MB not file-backed")
        for path, (wall, cpu, size) in times.items():
            print(f"{path:<21} {cpu:.1f} ms of CPU, {wall:.1f} ms on the clock, {size / 1e6:.1f} MB")
        run.terminate()
        run.wait()
    return judge(
        [
            Target(
                "CPU at 100 console lines a second, % of a core", talkative * 100, "at most", MOST_PERCENT_OF_A_CORE
            ),
            Target("Sum of both processes' RSS, MB", summed, "at most", MOST_SUMMED_RSS_MB),
            Target("CPU time to answer `/signals`, ms", times["/signals"][1], "at most", MOST_SIGNALS_CPU_MS),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
