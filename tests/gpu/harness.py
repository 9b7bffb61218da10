"""Runs workloads with and without the injected library."""

import contextlib
import json
import os
import select
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
FAST_INTERVAL_MS = 100


class Failed(Exception):
    pass


class Skipped(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Failed(message)


class Child:
    """A process that answers lines with lines of JSON."""

    def __init__(self, command, log, deadline, environment=None):
        self.deadline = deadline
        self.process = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, env=environment, bufsize=0
        )

    def send(self, line):
        self.process.stdin.write(line.encode() + b"\n")

    def receive(self):
        line = b""
        while not line.endswith(b"\n"):
            ready = select.select([self.process.stdout], [], [], max(0, min(90, self.deadline - time.monotonic())))[0]
            require(ready, "a process hangs, or the time is up")
            part = self.process.stdout.read(1 << 16)
            require(part, "a process ended early; see the log")
            line += part
        return json.loads(line)

    def wait(self):
        try:
            return self.process.wait(20)
        except subprocess.TimeoutExpired:
            raise Failed("a process hangs on its way out") from None

    def close(self):
        self.process.stdin.close()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(8)
        self.process.kill()
        self.process.wait()


class Engine(Child):
    wrapper = None

    def order(self, *words):
        self.send(json.dumps(words))

    def ask(self, *words):
        self.order(*words)
        return self.receive()

    def request(self, what):
        self.wrapper.send(what)
        require(self.wrapper.receive(), f"{what} was not acknowledged")

    def latest(self):
        self.wrapper.send("read")
        return next((snapshot for snapshot in self.wrapper.receive() if snapshot["pid"] == self.process.pid), None)

    def settled(self):
        """A snapshot that holds all work done so far: the third from now, so a whole flush lies in between."""
        seen = set()
        end = time.monotonic() + 20
        while len(seen) < 4:
            require(time.monotonic() < end, "no snapshots: the library was not loaded, or has stopped")
            time.sleep(FAST_INTERVAL_MS / 1000)
            if snapshot := self.latest():
                seen.add(snapshot["updated_ns"])
        return snapshot


class Bench(contextlib.ExitStack):
    """One check's processes, which end with it."""

    def __init__(self, options, log, deadline):
        super().__init__()
        self.options, self.log, self.deadline = options, log, deadline

    def start(self, mode, interval_ms=FAST_INTERVAL_MS, variables=None, prefix=()):
        """`mode` is graph, node or off."""
        environment = {k: v for k, v in os.environ.items() if k not in ("CUDA_INJECTION64_PATH", "ROCP_TOOL_LIBRARIES")}
        wrapper = None
        if mode != "off":
            wrapper = Child([self.options.programs / "wrapper"], self.log, self.deadline)
            self.callback(wrapper.close)
            library = str(self.options.programs / "libstepscope_inject.so")
            environment |= {
                "CUDA_INJECTION64_PATH": library,
                "ROCP_TOOL_LIBRARIES": library,
                "STEPSCOPE_SNAPSHOT_DIR": wrapper.receive(),
                "STEPSCOPE_CUDA_GRAPH_TRACE": mode,
                "STEPSCOPE_ROCM_KERNEL_TRACE": "all" if mode == "node" else "none",
                "STEPSCOPE_SNAPSHOT_INTERVAL_MS": str(interval_ms),
            }
        command = [*prefix, sys.executable, "-B", HERE / "workload.py", *filter(None, [self.options.rehearse])]
        engine = Engine(command, self.log, self.deadline, environment | (variables or {}))
        engine.wrapper = wrapper
        self.callback(engine.close)
        return engine
