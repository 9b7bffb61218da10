"""Builds the injected library with a bare compiler, and runs workloads with and without it."""

import contextlib
import json
import os
import select
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
SOURCE = HERE.parents[1] / "src"
MONITOR = SOURCE / "monitor"
FAST_INTERVAL_MS = 100


class Failed(Exception):
    pass


class Skipped(Exception):
    pass


def require(condition, message):
    if not condition:
        raise Failed(message)


def build(folder, optimise):
    """Each target is one translation unit; the library's flags are those of src/monitor/inject/CMakeLists.txt."""

    def sources(*folders):
        return [path for name in folders for path in sorted((MONITOR / name).glob("*.cc"))]

    guest = ["-shared", "-static-libstdc++", "-static-libgcc", "-Wl,-z,nodelete,-z,now,--gc-sections"]
    guest += [f"-Wl,--version-script={MONITOR}/inject/exports.map"]
    recorder = [MONITOR / "inject/cupti_library.cc", MONITOR / "collect/guest.cc", MONITOR / "snapshot/system.cc"]
    targets = {
        "libstepscope_inject.so": (sources("snapshot", "collect", "inject"), [*guest, "-fvisibility=hidden", optimise]),
        "librecorder.so": ([*recorder, HERE / "recorder.cc"], guest),
        "wrapper": ([*sources("snapshot"), HERE / "wrapper.cc"], []),
    }
    compilers = []
    for name, (files, flags) in targets.items():
        unit = folder / f"{name}.cc"
        unit.write_text("".join(f'#include "{path}"\n' for path in files))
        command = [os.environ.get("CXX", "g++"), "-std=c++20", "-fPIC", "-pthread", "-w", f"-I{SOURCE}", *flags]
        compilers.append(subprocess.Popen([*command, unit, "-o", folder / name, "-ldl"]))
    require(not any([compiler.wait() for compiler in compilers]), "the build failed; set CXX to g++ 11 or later")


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
            wrapper = Child([self.options.output / "wrapper"], self.log, self.deadline)
            self.callback(wrapper.close)
            library = str(self.options.output / "libstepscope_inject.so")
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
