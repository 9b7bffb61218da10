"""cpu_per_token.py STEPSCOPE VLLM_RS: the CPU time that `stepscope bench` and the engines' clients spend on each token.

Run it with a Python that has SGLang. Each client holds 1,000 streams from one stand-in server, which sends each stream
a token every 50 ms. It runs a short load and a long one, and the difference leaves its start-up out.
Exits with 1 if a target for a further token is missed.
"""

import asyncio
import json
import math
import resource
import sys
import tempfile
from pathlib import Path
from typing import cast

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from targets import Target, judge  # noqa: E402

# Each client's command, and the least ratio of its cost to ours.
OURS = [sys.argv[1], "bench"]
OTHERS = {
    "SGLang's Python": ([sys.executable, "-m", "sglang.benchmark.serving"], 5),
    "SGLang's Rust": ([sys.executable, "-m", "sglang.benchmark.rust_client"], 1),
    "vLLM's Rust": ([sys.argv[2], "bench", "serve"], 1),
}

STREAMS = 1000
SHORT, LONG = 20, 220
# Each run counts at its least. Python's start-up varies by seconds, which moves a ratio of single runs by a third.
REPEATS = 3
TOKEN_EVERY_S = 0.05
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
COMPACT = (",", ":")

peak_streams = 0
streams: set["Connection"] = set()


def event(native: bool, count: int, last: bool) -> bytes:
    """With the fields that SGLang 1.0 sends. Its own route repeats the text and the ids so far."""
    body: dict[str, object]
    if native:
        meta = {"id": "0" * 32, "finish_reason": {"type": "length"} if last else None, "prompt_tokens": 32}
        meta |= {"weight_version": "default", "num_retractions": 0, "reasoning_tokens": 0, "completion_tokens": count}
        meta |= {"cached_tokens": 0, "cached_tokens_details": None, "dp_rank": None}
        body = {"text": " word" * count, "output_ids": list(range(20000, 20000 + count)), "meta_info": meta}
    else:
        choice = {"index": 0, "text": " word", "logprobs": None, "finish_reason": "length" if last else None}
        choice["matched_stop"] = None
        body = {"id": "0" * 32, "object": "text_completion", "created": 1, "model": MODEL, "choices": [choice]}
        body["usage"] = {"prompt_tokens": 32, "completion_tokens": count} if last else None
    line = f"data: {json.dumps(body, separators=COMPACT)}\n\n{'data: [DONE]' + 2 * chr(10) if last else ''}".encode()
    return b"%x\r\n%s\r\n%s" % (len(line), line, b"0\r\n\r\n" if last else b"")


EVENTS = {(n, c, last): event(n, c, last) for n in (True, False) for c in range(LONG + 1) for last in (True, False)}


class Connection(asyncio.Protocol):
    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.received = b""
        self.sent = 0

    def data_received(self, data: bytes) -> None:
        self.received += data
        head, complete, body = self.received.partition(b"\r\n\r\n")
        if complete and head.startswith(b"GET"):
            page = json.dumps({"data": [{"id": MODEL, "owned_by": "sglang"}]})
            self.transport.write(f"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\n\r\n{page}".encode())
            self.transport.close()
        elif complete and b"/tokenize" in head:  # vLLM's client asks, and does without.
            self.transport.write(b"HTTP/1.1 404 Not Found\r\nConnection: close\r\nContent-Length: 0\r\n\r\n")
            self.transport.close()
        elif complete and len(body) == int(head.lower().split(b"content-length:")[1].split()[0]):
            request = json.loads(body)
            self.native = "sampling_params" in request
            self.limit = request["sampling_params"]["max_new_tokens"] if self.native else request["max_tokens"]
            self.transport.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\nTransfer-Encoding: chunked\r\n\r\n")
            streams.add(self)

    def step(self) -> None:
        self.sent += 1
        self.transport.write(EVENTS[self.native, self.sent, self.sent == self.limit])
        if self.sent == self.limit:
            streams.remove(self)
            self.transport.close()


async def take_steps() -> None:
    global peak_streams
    while True:
        await asyncio.sleep(TOKEN_EVERY_S)
        peak_streams = max(peak_streams, len(streams))
        for stream in list(streams):
            stream.step()


async def cpu_seconds(client: list[str], port: int, backend: str, tokens: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        flags = f"--host 127.0.0.1 --port {port} --model {MODEL} --num-prompts {STREAMS} --disable-tqdm"
        flags += f" --random-input-len 32 --random-output-len {tokens}"
        if client[-1] == "serve":
            flags += f" --backend openai --dataset-name random --save-result --result-filename {folder}/run.jsonl"
        else:
            flags += f" --backend {backend} --dataset-name random-ids --random-range-ratio 1 --warmup-requests 1"
            flags += " --tokenize-prompt" if backend == "sglang" else ""  # SGLang allows it on that route only.
            flags += f" --output-file {folder}/run.jsonl"
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(*client, *flags.split(), stdout=pipe, stderr=pipe)
        _, errors = await process.communicate()
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        assert process.returncode == 0, errors.decode()
        run = json.loads(Path(folder, "run.jsonl").read_text())
        assert run["total_output_tokens"] == STREAMS * tokens, f"{client[0]} lost tokens"
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


async def main() -> int:
    global peak_streams
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", 0, backlog=2 * STREAMS)
    port = server.sockets[0].getsockname()[1]
    stepping = asyncio.create_task(take_steps())
    print(f"{'route':12}{'client':17}{'streams':>8}{'us/token':>10}{'whole run (s)':>15}")
    targets = []
    for backend in ("sglang", "sglang-oai"):
        others = [name for name in OTHERS if backend != "sglang" or name.startswith("SGLang")]
        clients = {"stepscope": OURS} | {name: OTHERS[name][0] for name in others}
        least = {(name, tokens): math.inf for name in clients for tokens in (SHORT, LONG)}
        peaks = dict.fromkeys(clients, 0)
        for name, tokens in list(least) * REPEATS:
            peak_streams = 0
            least[name, tokens] = min(least[name, tokens], await cpu_seconds(clients[name], port, backend, tokens))
            peaks[name] = max(peaks[name], peak_streams)
        whole = {name: least[name, LONG] for name in clients}
        marginal = {name: (whole[name] - least[name, SHORT]) / (STREAMS * (LONG - SHORT)) for name in clients}
        for name in clients:
            print(f"{backend:12}{name:17}{peaks[name]:8}{marginal[name] * 1e6:10.1f}{whole[name]:15.2f}", flush=True)
        for name in others:
            measure = f"CPU time for a further token, {name} client over ours, `--backend {backend}`"
            targets.append(Target(measure, marginal[name] / marginal["stepscope"], "at least", OTHERS[name][1]))
    stepping.cancel()
    return judge(targets)


if __name__ == "__main__":
    sys.exit(asyncio.run(main()))
