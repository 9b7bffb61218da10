"""The inside of an engine double: a loop that takes steps, and a profiler that counts them and writes traces."""

import gzip
import json
import math
import os
import queue
import re
import sys
import threading
import time

EMPTY_STEP = ("empty", 0, 0)  # vLLM runs one to forget its last request.
CRASH = """[2026-01-01 00:00:00 TP0] Scheduler hit an exception: Traceback (most recent call last):
  File "scheduler.py", line 1, in run_batch
torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB
[2026-01-01 00:00:01] Received sigquit from a child process. It usually means the child failed.
"""


def crash():
    sys.stderr.write(CRASH)
    sys.stderr.flush()
    os._exit(1)


def marker_of(step):
    stage, batch, tokens = step
    return f"step[EXTEND bs={batch} toks={tokens}]" if stage == "prefill" else f"step[DECODE bs={batch}]"


def trace_of(steps, rank, times=()):
    """Each step is a marker, a launch and a kernel. `times` has each step's start and end, in ns since the epoch."""
    base = times[0][0] - 1_000_000 if times else 0
    events = []
    for index, step in enumerate(step for step in steps if step != EMPTY_STEP):
        start, length = 1000 * (index + 1), 900
        if times:
            if index == len(times):
                break
            start, length = (times[index][0] - base) // 1000, (times[index][1] - times[index][0]) // 1000
        host = {"ph": "X", "pid": 7, "tid": 7, "ts": start}
        link = {"correlation": index + 1}
        events += [
            host | {"cat": "user_annotation", "name": marker_of(step), "dur": length},
            host | {"cat": "cuda_runtime", "name": "cudaLaunchKernel", "ts": host["ts"] + 5, "dur": 5, "args": link},
            {"ph": "X", "pid": rank, "tid": 1, "ts": host["ts"] + 20, "dur": length - 400, "cat": "kernel"}
            | {"name": f"{step[0]}_gemm_kernel", "args": link | {"device": rank, "stream": 1}},
        ]
    clock = {"baseTimeNanoseconds": base} if times else {}
    return json.dumps(clock | {"distributedInfo": {"rank": rank}, "traceEvents": events}).encode()


class Profiler:
    def __init__(self, options, file_name):
        self.options, self.file_name = options, file_name
        self.lock = threading.RLock()
        self.request = None  # Set from a start until the capture is over.
        self.steps = None  # A list while it records.
        self.times = []  # Of the recorded steps that have ended, with --wall-clock-traces.

    def start(self, request):
        with self.lock:
            self.request, self.id = request, str(time.time())
            self.stage, self.done_stages = None, set()
            self.wait = int(request.get("start_step") or 0)
            self.steps = None if self.wait or request.get("profile_by_stage") else []

    def before_step(self, step):
        """As in the engines, a capture ends at the beginning of the step after its last."""
        with self.lock:
            if not self.request:
                return
            by_stage = self.request.get("profile_by_stage")
            if self.steps is not None:
                if len(self.steps) == int(self.request.get("num_steps") or -1) or (self.stage, step[0]) == (
                    "prefill",
                    "decode",
                ):
                    self.stop(self.stage)
            if not self.request:
                return
            if self.steps is None and by_stage and step[0] not in self.done_stages:
                self.steps, self.stage = [], step[0]
            elif self.steps is None and not by_stage:
                self.wait -= 1
                self.steps = None if self.wait > 0 else []
            if self.steps is not None and self.stage in (None, step[0]):
                self.steps.append(step)
                if self.options.fault == "crash" and (step[0], len(self.steps)) == ("decode", 2):
                    crash()

    def after_step(self, began):
        with self.lock:
            if self.options.wall_clock_traces and len(self.steps or ()) > len(self.times):
                self.times.append((began, time.time_ns()))

    def stop(self, stage=None):
        """False where nothing is recording; a capture that has not begun stays armed, as SGLang's does."""
        with self.lock:
            if self.steps is None:
                return False
            for rank in range(self.options.tp):
                self.export(rank, stage)
            self.steps, self.stage, self.times = None, None, []
            self.done_stages.add(stage)
            if stage != "prefill":
                self.request = None
            return True

    def export(self, rank, stage):
        fault = self.options.fault if rank == self.options.tp - 1 else None
        if fault == "missing-rank":
            return
        if self.request.get("activities") == ["CUDA_PROFILER"]:  # The tool around the engine writes.
            return
        folder = self.request["output_dir"]
        if self.options.mount:  # As a container sees its volume.
            inside, outside = self.options.mount.split("=")
            if not folder.startswith(inside + "/"):
                return
            folder = outside + folder[len(inside) :]
        os.makedirs(folder, exist_ok=True)
        path = os.path.join(folder, self.file_name(self, rank, stage))
        content = trace_of(self.steps, rank, self.times)
        content = gzip.compress(content) if path.endswith(".gz") else content

        def append(part):
            with open(path, "ab") as file:
                file.write(part)

        if fault in ("late-rank", "growing", "cut-file"):
            early = 0 if fault == "late-rank" else len(content) - 1
            if early:
                append(content[:early])
            if fault != "cut-file":
                threading.Timer(0.5, append, [content[early:]]).start()
        else:
            append(content)


def reply_to(text, options):
    """Knows the answers in --answers, and is wrong about any other question."""
    question = re.findall(r"Question: (.*)\nAnswer:$", text)
    if not question:
        return None
    answer = options.known_answers.get(question[0], "#### 987654")
    return [" So", " it is ", answer[answer.rindex("####") :], "\n\nQuestion: what is 1 + 1?"]


class Scheduler:
    """One step for each waiting prefill, else one for all that are decoding."""

    def __init__(self, options, profiler):
        self.options, self.profiler = options, profiler
        self.inbox = queue.Queue()
        threading.Thread(target=self.loop, daemon=True).start()

    def generate(self, input_tokens, output_tokens, times):
        """Yields once for each token, and notes in `times` when each stage began. Closing it aborts the request."""
        request = {"in": input_tokens, "left": output_tokens, "tokens": queue.Queue(), "times": times}
        times["dispatched"] = time.time()
        self.inbox.put(request)
        try:
            for _ in range(output_tokens):
                request["tokens"].get()
                times.setdefault("answered", time.time())
                yield
        finally:
            request["left"] = 0

    def forward(self, step):
        prefill_ms = step[2] * self.options.prefill_ms_per_token if step[0] == "prefill" else 0
        time.sleep((self.options.step_ms + prefill_ms) / 1000)

    def loop(self):
        running, waiting = [], []
        while True:
            running = [request for request in running if request["left"] > 0]
            if not running and self.options.counts_empty_steps:
                self.profiler.before_step(EMPTY_STEP)
            if sum(request["in"] for request in running) > (self.options.memory_tokens or math.inf):
                crash()
            # As in the engines, a request joins the queue only between two steps.
            while not (running or waiting) or not self.inbox.empty():
                waiting.append(self.inbox.get())
                waiting[-1]["times"]["queued"] = time.time()
            if running and (not waiting or len(running) == self.options.max_running_requests):
                batch, step = running, ("decode", len(running), len(running))
            else:
                batch = [waiting.pop(0)]
                batch[0]["times"]["scheduled"] = time.time()
                running, step = running + batch, ("prefill", 1, batch[0]["in"])
            self.profiler.before_step(step)
            began = time.time_ns()
            self.forward(step)
            self.profiler.after_step(began)
            for request in batch:
                request["left"] -= 1
                request["times"].setdefault("prefilled", time.time())
                request["times"]["finished"] = time.time()
                request["tokens"].put(None)
