"""plant.py FOLDER ENGINE [CAUSE...]: makes a real server on the CPU hit each of its limits, and saves the evidence.

FOLDER/ENGINE/CAUSE gets server.log, which is the start-up lines and then that load's lines, and the /metrics pages
before.txt and after.txt. What the client measured is printed. Loads with the same flags share one launch.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count, pairwise
from pathlib import Path

LOAD_S = 35  # vLLM logs its load every 10 s.
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass(frozen=True)
class User:
    """Sends a request, waits for its reply, pauses, and repeats until `end_s`."""

    prompt: int
    output: int
    start_s: float = 0
    end_s: float = LOAD_S
    pause_s: float = 0
    prefixes: int = 0  # All but 16 tokens of each prompt are one of this many prefixes, taken in turn.
    ignore_eos: bool = True  # SGLang reserves room for the whole output of such a request, so it is never preempted.


def once(prompt: int, output: int, at_s: float) -> User:
    return User(prompt, output, start_s=at_s, end_s=at_s)


def prefixes_that_stop_fitting(prompt: int) -> list[User]:
    return [User(prompt, 8, end_s=20, prefixes=2), User(prompt, 8, start_s=22, end_s=50, prefixes=5)]


HEALTHY = [User(32, 100, start_s=i, pause_s=0.5) for i in range(2)]
LONG_PROMPTS = [*(once(32, 16, 2.5 * i) for i in range(14)), once(1200, 4, 6), once(1200, 4, 21)]
STALLED_DECODING = [*[User(32, 200)] * 3, once(1500, 4, 15)]
CROWD = [User(32, 40, start_s=i / 10, end_s=20) for i in range(20)]
SMALL_CACHE = "--max-total-tokens 640"

# For each engine, the loads that run on each set of flags.
LAUNCHES: dict[str, dict[str, dict[str, list[User]]]] = {
    "llama": {
        "--parallel 4 --ctx-size 8192": {
            "healthy": HEALTHY,
            "stalled_decoding": STALLED_DECODING,
            "request_limit": CROWD,
        },
    },
    "sglang": {
        "": {"healthy": HEALTHY, "long_prompts": LONG_PROMPTS, "stalled_decoding": STALLED_DECODING},
        "--max-running-requests 4": {"request_limit": CROWD},
        SMALL_CACHE: {
            "evicted_prefixes": [User(208, 8, prefixes=5)],
            "kv_capacity": [User(64, 100, end_s=25)] * 6,
            "hit_rate_collapse": prefixes_that_stop_fitting(208),
        },
        f"{SMALL_CACHE} --schedule-conservativeness 0.1": {
            "preemption": [User(64, 100, end_s=25, ignore_eos=False)] * 6,
        },
    },
    "vllm": {
        "": {"healthy": HEALTHY, "long_prompts": LONG_PROMPTS, "stalled_decoding": STALLED_DECODING},
        "--max-num-seqs 4": {"request_limit": CROWD},
        # A block holds 128 tokens on a CPU. So 520 + 100 tokens stay in five blocks, and 505 + 30 outgrow four.
        "--num-gpu-blocks-override 18": {
            "hit_rate_collapse": prefixes_that_stop_fitting(528),
            "evicted_prefixes": [User(528, 8, prefixes=5)],
            "kv_capacity": [User(520, 100, end_s=20)] * 6,
            "preemption": [User(505, 30, end_s=25)] * 4,
        },
    },
}
METRICS_FLAGS = {"llama": ["--metrics"], "sglang": ["--enable-metrics"], "vllm": []}


def get(url: str) -> bytes:
    with OPENER.open(url, timeout=120) as reply:
        return bytes(reply.read())


def tokens(seed: str, length: int) -> list[int]:
    return random.Random(seed).choices(range(1000, 20000), k=length)


def send(url: str, user: User, name: str, turn: int) -> list[float]:
    """Returns when each chunk of the reply came, in seconds from the request."""
    shared = tokens(f"{name} prefix {turn % user.prefixes}", user.prompt - 16) if user.prefixes else []
    body = {
        "prompt": shared + tokens(f"{name} {turn}", user.prompt - len(shared)),
        "max_tokens": user.output,
        "stream": True,
        "temperature": 0,
        "logit_bias": {"260": 100},  # " the", since llama-server fails a reply that is not valid UTF-8.
        **({"ignore_eos": True} if user.ignore_eos else {"min_tokens": user.output}),
    }
    request = urllib.request.Request(
        f"{url}/v1/completions", json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    start = time.monotonic()
    with OPENER.open(request, timeout=600) as reply:
        return [time.monotonic() - start for line in reply if line.startswith(b"data: {")]


def load(url: str, cause: str, users: list[User]) -> str:
    """Returns a line about the latency that the users saw."""
    start = time.monotonic()

    def act(index: int, user: User) -> list[list[float]]:
        time.sleep(user.start_s)
        replies = []
        for turn in count():
            replies.append(send(url, user, f"{cause} {index}", turn))
            time.sleep(user.pause_s)
            if time.monotonic() - start >= user.end_s:
                break
        return replies

    with ThreadPoolExecutor(len(users)) as pool:
        replies = [reply for of_user in pool.map(act, count(), users) for reply in of_user]
    first = [reply[0] for reply in replies]
    gaps = [later - earlier for reply in replies for earlier, later in pairwise(reply)]
    return (
        f"{len(replies)} requests in {time.monotonic() - start:.0f} s; "
        f"TTFT median {statistics.median(first):.2f} s, longest {max(first):.2f} s; "
        f"ITL median {statistics.median(gaps) * 1000:.1f} ms, longest {max(gaps) * 1000:.0f} ms"
    )


@contextmanager
def serve(engine: str, flags: str, log: Path) -> Iterator[str]:
    """Yields the server's URL once it is ready."""
    words = subprocess.check_output([Path(__file__).with_name("launch-line"), engine], text=True).splitlines()
    url = f"http://127.0.0.1:{words[-1]}"
    # With one thread, a step's time depends least on what else the machine is doing.
    environment = os.environ | {"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}
    with log.open("wb") as output:
        command = [*words, *METRICS_FLAGS[engine], *flags.split()]
        server = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
    try:
        while True:
            try:
                get(f"{url}/health")
                break
            except OSError:
                if server.poll() is not None:
                    sys.exit(f"The server ended before it was ready. See {log}.")
                time.sleep(1)
        yield url
    finally:
        server.terminate()
        server.wait()


def record(engine: str, url: str, log: Path, startup: bytes, folder: Path, users: list[User]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    offset = log.stat().st_size
    (folder / "before.txt").write_bytes(get(f"{url}/metrics"))
    print(f"{engine} {folder.name}: {load(url, folder.name, users)}", flush=True)
    end = log.stat().st_size
    (folder / "after.txt").write_bytes(get(f"{url}/metrics"))
    while engine == "vllm" and b"Avg prompt throughput" not in log.read_bytes()[end:]:
        time.sleep(0.5)  # The load's last tokens are in vLLM's next line.
    (folder / "server.log").write_bytes(startup + log.read_bytes()[offset:])


def main(output: str, engine: str, *causes: str) -> None:
    folder = Path(output, engine)
    folder.mkdir(parents=True, exist_ok=True)
    log = folder / "launch.log"
    for flags, loads in LAUNCHES[engine].items():
        if chosen := [cause for cause in loads if not causes or cause in causes]:
            with serve(engine, flags, log) as url:
                startup = log.read_bytes()
                for cause in chosen:
                    record(engine, url, log, startup, folder / cause, loads[cause])
            log.unlink()


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[2] not in LAUNCHES:
        sys.exit(__doc__)
    main(*sys.argv[1:])
