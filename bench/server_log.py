"""server_log.py STEPSCOPE [MB]: a triage of a server's log of 1 GB beside `grep -c`, for several kinds of log.

The logs are generated. Exits with 1 if a target is missed.
"""

import itertools
import os
import random
import sys
import tempfile
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from pathlib import Path

from compare import MOST_CPU_GROWTH_10_TIMES_THE_COPIES
from nsight_capture import best
from targets import Target, judge

MOST_TIMES_GREP = 8
MOST_LOG_PEAK_MB = 100
HOUR = "@@@@-@@-@@ @@"  # Each copy of an hour's lines gets another hour in its place.
EPOCH = "######"  # Likewise, the first six digits of a time in seconds.
ACCESS = 'INFO:     10.0.{}.{}:{} - "POST /v1/chat/completions HTTP/1.1" 200 OK\n'
CHATTER = "[fused_moe] using default for ({}, 7168, 256, 257, 9, 'ActivationType.Silu', 'torch.bfloat16', True)\n"


def access(rng: random.Random) -> str:
    return ACCESS.format(rng.randrange(4), rng.randrange(256), rng.randrange(32768, 61000))


def sglang_hour(rng: random.Random, others: int) -> Iterator[str]:
    """Yields two decode lines a second, with a prefill before one in five, and `others` lines of each other kind."""
    batch, tokens = 32, 64_000
    for half in range(600, 7100):
        time = f"[{HOUR}:{half // 120:02}:{half // 2 % 60:02}"
        if rng.random() < 0.2:
            running, batch = batch - 1, rng.randrange(max(8, batch - 3), min(128, batch + 4))
            tokens = batch * rng.randrange(1500, 2500)
            yield (
                f"{time} TP0] Prefill batch, #new-seq: 2, #new-token: {rng.randrange(200, 3000)}, #cached-token: 512, "
                f"token usage: {tokens / 1e6:.2f}, #running-req: {running}, #queue-req: 0, cuda graph: False\n"
            )
        tokens += 40 * batch
        yield (
            f"{time} TP0] Decode batch, #running-req: {batch}, #token: {tokens}, token usage: {tokens / 1e6:.2f}, "
            f"cuda graph: True, gen throughput (token/s): {batch * rng.uniform(79, 81):.2f}, #queue-req: 0\n"
        )
        for _ in range(others):
            yield f"{time}] {access(rng)}{time} TP{rng.randrange(8)}] {CHATTER.format(rng.randrange(9000))}"


def vllm_hour(rng: random.Random, requests: int) -> Iterator[str]:
    tag = "\x1b[0;36m(APIServer pid=4782)\x1b[0;0m "
    for second in range(0, 3600, 10):
        yield (
            f"{tag}INFO {HOUR[5:]}:{second // 60:02}:{second % 60:02} [loggers.py:259] Engine 000: "
            f"Avg prompt throughput: {rng.choice([0, rng.uniform(0, 9000)]):.1f} tokens/s, "
            f"Avg generation throughput: {rng.uniform(800, 820):.1f} tokens/s, Running: {rng.randrange(15, 18)} reqs, "
            f"Waiting: 0 reqs, GPU KV cache usage: {rng.uniform(40, 40.2):.1f}%, Prefix cache hit rate: 71.3%\n"
        )
        for _ in range(requests):
            yield tag + access(rng)


def requests_hour(rng: random.Random) -> Iterator[str]:
    """Yields the load lines, each followed by those of four requests that end."""
    for line in sglang_hour(rng, 0):
        yield line
        second = 60 * int(line[15:17]) + int(line[18:20])
        for _ in range(4):
            yield (
                f"{line[:25]} ReqTimeStats(rid={EPOCH}{rng.getrandbits(104):026x}, "
                f"input_len={rng.randrange(200, 3000)}, cached_input_len=0, output_len=240, attempts=0, "
                f"type=unified): queue_duration={rng.random():.2f}ms, "
                f"forward_duration={rng.uniform(2900, 3100):.2f}ms, "
                f"entry_time={EPOCH}{second - 4 + rng.random():08.3f}\n"
            )


def steps_hour(rng: random.Random) -> Iterator[str]:
    """Yields the load lines, each after those of its 200 steps."""
    for interval, line in enumerate(vllm_hour(rng, 0)):
        for step in range(200 * max(0, interval - 1), 200 * interval):
            prompts = int(rng.random() < 0.02)
            yield (
                f"(APIServer pid=4782) INFO {HOUR[5:]}:{step // 1200:02}:{step // 20 % 60:02} [loggers.py:199] "
                f"Engine 000: Iteration({step}): {prompts} context requests, {300 * prompts} context tokens, "
                "16 generation requests, 16 generation tokens, iteration elapsed time: 50.00 ms, "
                "GPU KV cache usage: 40.1%\n"
            )
        yield line


def crashing_hour(rng: random.Random) -> Iterator[str]:
    settings = {"model_path": "org/model", "tp_size": 8} | {f"option_{index}": index for index in range(400)}
    yield f"[{HOUR}:00:00] server_args={settings}\n"
    for rank in range(8):
        yield f"[{HOUR}:01:00 TP{rank}] Load weight begin. avail mem=78.00 GB\n"
        yield from (f"[{HOUR}:02:00 TP{rank}] {CHATTER.format(size)}" for size in range(50))
    yield f"[{HOUR}:04:00] The server is fired up and ready to roll!\n"
    yield from sglang_hour(rng, 1)
    for rank in range(8):
        yield f"[{HOUR}:59:11 TP{rank}] Scheduler hit an exception: Traceback (most recent call last):\n"
        yield '  File "/opt/sglang/srt/managers/scheduler.py", line 100, in run_batch\n    forward()\n' * 20
        yield "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.\n"


# Each kind has its lines for one hour, and a text that grep counts.
KINDS: dict[str, tuple[Callable[[random.Random], Iterator[str]], str]] = {
    "SGLang, mixed lines": (lambda rng: sglang_hour(rng, 2), "Decode batch"),
    "SGLang, only load lines": (lambda rng: sglang_hour(rng, 0), "Decode batch"),
    "SGLang, a crash every hour": (crashing_hour, "Decode batch"),
    "SGLang, a line for each request": (requests_hour, "Decode batch"),
    "vLLM, mostly access lines": (lambda rng: vllm_hour(rng, 40), "Avg prompt throughput"),
    "vLLM, only load lines": (lambda rng: vllm_hour(rng, 0), "Avg prompt throughput"),
    "vLLM, a line for each step": (steps_hour, "Avg prompt throughput"),
}


def write_log(path: Path, hour: bytes, size: int) -> Path:
    time, epochs = datetime(2026, 1, 1), itertools.count(176_722)
    placeholder = HOUR if HOUR.encode() in hour else HOUR[5:]
    with path.open("wb") as file:
        while file.tell() < size:
            text = hour.replace(placeholder.encode(), f"{time:%Y-%m-%d %H}"[-len(placeholder) :].encode())
            file.write(text.replace(EPOCH.encode(), b"%d" % next(epochs)))
            time += timedelta(hours=1)
        os.fsync(file.fileno())
    return path


def main(program: str, megabytes: str = "1000") -> int:
    size = int(megabytes) * 1_000_000
    targets = []
    with tempfile.TemporaryDirectory() as folder:
        for name, (lines, text) in KINDS.items():
            print(f"{name}:")
            hour, path = "".join(lines(random.Random(1))).encode(), Path(folder, "server.log")
            small = best(program, "triage", write_log(path, hour, size // 10))
            ours = best(program, "triage", write_log(path, hour, size))
            # grep stops at the first match if its output is /dev/null.
            grep = best("sh", "-c", 'grep -c "$0" "$1" > "$1.count"', text, path)
            growth = ours.cpu_s / small.cpu_s
            targets += [
                Target(f"{name}: wall time over grep -c", ours.wall_s / grep.wall_s, "at most", MOST_TIMES_GREP),
                Target(f"{name}: peak memory, MB", ours.peak_mb, "at most", MOST_LOG_PEAK_MB),
                Target(f"{name}: CPU for 10 times the size", growth, "at most", MOST_CPU_GROWTH_10_TIMES_THE_COPIES),
            ]
    return judge(targets)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
