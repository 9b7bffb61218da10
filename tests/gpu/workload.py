"""A small decode loop that takes orders: each line of input is a JSON list, a method and its arguments."""

import ctypes
import json
import os
import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path


class Workload:
    def step(self, model):
        raise NotImplementedError

    def steps(self, model, count):
        for _ in range(count):
            self.step(model)

    def timed(self, model, seconds):
        latencies = []
        start = time.perf_counter()
        while (before := time.perf_counter()) - start < seconds:
            self.step(model)
            latencies.append(time.perf_counter() - before)
        return {"steps_per_s": len(latencies) / (before - start), "median_s": statistics.median(latencies)}

    def usage(self):
        resident_pages = int(Path("/proc/self/statm").read_text().split()[1])
        return {"host_mb": resident_pages * os.sysconf("SC_PAGE_SIZE") / 2**20, "cpu_s": time.process_time()}

    def libraries(self, name):
        return sorted({line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines() if name in line})

    def fork(self):
        child = os.fork()
        if child == 0:
            signal.alarm(10)
            ctypes.CDLL(None).exit(5)  # Unlike os._exit, this runs the handlers that the child inherited.
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

    def exit(self, status):
        sys.exit(status)


class Torch(Workload):
    # Layers, width and passes over the layers. The small model is bound by launches, and the large one by memory
    # bandwidth (2 GB of weights). The long one has about as many kernels and bytes in a step as a 12B model.
    SIZES = {"small": (24, 512, 1), "large": (8, 4096, 1), "long": (8, 4096, 12)}

    def __init__(self):
        import torch

        self.torch = torch
        torch.set_grad_enabled(False)
        torch.cuda.set_device(int(os.environ.get("LOCAL_RANK", 0)))
        self.models = {}

    def describe(self):
        torch = self.torch
        return {
            "device": torch.cuda.get_device_name(),
            "devices": torch.cuda.device_count(),
            "torch": torch.__version__,
            "rocm": torch.version.hip is not None,
        }

    def _captured(self, work):
        torch = self.torch
        side = torch.cuda.Stream()
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            work()  # The libraries set themselves up on first use, which a capture forbids.
        torch.cuda.synchronize()
        if torch.version.hip:
            return work  # Tracing kernels in graphs crashes ROCm 7.2.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            work()
        return graph.replay

    def _decoder(self, layers, width, passes):
        torch = self.torch
        functional = torch.nn.functional

        def matrix(rows, columns):
            return torch.randn(rows, columns, device="cuda", dtype=torch.float16) / columns**0.5

        weights = [(matrix(4 * width, width), matrix(width, 4 * width)) for _ in range(layers)]
        tokens = torch.randn(8, width).half().pin_memory()
        source, result = matrix(8, width), matrix(8, width)

        def forward():
            hidden = source
            for up, down in weights * passes:
                inner = functional.silu(functional.linear(functional.layer_norm(hidden, (width,)), up))
                hidden = hidden + functional.linear(inner, down)
            torch.mul(hidden, 1, out=result)

        replay = self._captured(forward)

        # A graph does not keep the tensors that it reads alive, so the step holds on to `forward`.
        def step(_keep=forward):
            source.copy_(tokens, non_blocking=True)
            replay()
            result.argmax(-1).cpu()

        return step

    def _flood(self, kernels, replays):
        counter = self.torch.zeros(32, device="cuda")
        spare = self.torch.zeros(32, device="cuda")

        def work():
            spare.copy_(counter)  # A copy node, since CUPTI before 13.3 leaks on graphs that have one.
            for _ in range(kernels):
                counter.add_(1)

        replay = self._captured(work)

        def step(_keep=work):
            for _ in range(replays):
                replay()
            self.torch.cuda.synchronize()

        return step

    def _collective(self):
        self.torch.distributed.init_process_group(
            "nccl", init_method=os.environ["RENDEZVOUS"], rank=int(os.environ["RANK"]), world_size=2
        )
        values = self.torch.zeros(1 << 16, device="cuda")
        decode = self._decoder(*self.SIZES["small"])

        def step():
            self.torch.distributed.all_reduce(values)
            decode()

        return step

    def step(self, model):
        if model not in self.models:
            makers = {
                "nodes": lambda: self._flood(2000, 10),
                "replays": lambda: self._flood(1, 1000),
                "collective": self._collective,
            }
            self.models[model] = makers[model]() if model in makers else self._decoder(*self.SIZES[model])
        self.models[model]()

    def make_graphs(self, count, kernels):
        """Returns the median time that it takes to make one and replay it."""
        times = []
        for extra in range(count):
            start = time.perf_counter()
            self._flood(kernels + extra, 1)()
            times.append(time.perf_counter() - start)
        return statistics.median(times)

    def profile(self, model, count):
        profiler = self.torch.profiler
        with profiler.profile(activities=[profiler.ProfilerActivity.CPU, profiler.ProfilerActivity.CUDA]) as session:
            self.steps(model, count)
            self.torch.cuda.synchronize()
        with tempfile.TemporaryDirectory() as folder:
            session.export_chrome_trace(f"{folder}/trace.json")
            events = json.loads(Path(folder, "trace.json").read_text())["traceEvents"]
        # In a graph made before CUPTI attached, copy and memset nodes may be reported as the driver's own kernels.
        kernels = [
            event
            for event in events
            if event.get("cat") == "kernel" and not event["name"].startswith(("memcpy", "memset"))
        ]
        calls = [event for event in events if event.get("cat") in ("cuda_runtime", "cuda_driver")]
        launched = {call["args"]["correlation"]: call["ts"] for call in calls}
        delays_us = [kernel["ts"] - launched.get(kernel["args"]["correlation"], 0) for kernel in kernels]
        return {
            "count": len(kernels),
            "total_ns": sum(kernel["dur"] for kernel in kernels) * 1000,
            "copies": sum(event.get("cat") == "gpu_memcpy" for event in events),
            "misplaced": sum(not -500 < delay < 50_000 for delay in delays_us),
        }

    def usage(self):
        free, total = self.torch.cuda.mem_get_info()
        return super().usage() | {"gpu_mb": (total - free) / 2**20}

    def fault(self):
        values = self.torch.zeros(4, device="cuda")
        values[self.torch.tensor([1000], device="cuda")].cpu()


class StandIn(Workload):
    """The mocks in place of a GPU, to rehearse the checks. Its results say nothing about CUPTI."""

    KERNEL_NS_PER_STEP = 7_500_000

    def __init__(self, build):
        self.output = tempfile.TemporaryFile()
        os.dup2(self.output.fileno(), 1)
        folder = sorted(Path(build, "lib/standin").glob("cuda*"))[-1]
        driver = ctypes.CDLL(str(folder / "libcuda.so.1"))
        self.command = ctypes.CDLL(str(next(folder.glob("libcupti.so.*")))).StandinCommand
        driver.cuInit(0)

    def describe(self):
        return {"device": "stand-in", "devices": 1, "torch": None, "rocm": False}

    def step(self, model):
        self.command(b"flood 20000 10 100 1" if model in ("nodes", "replays") else b"steps 1")

    def profile(self, model, count):
        self.command(b"kineto start new")
        self.steps(model, count)
        self.command(b"kineto stop")
        self.output.seek(0)
        kernels = int(self.output.read().split()[-1])
        return {"count": kernels, "total_ns": count * self.KERNEL_NS_PER_STEP, "copies": 0, "misplaced": 0}

    def usage(self):
        return super().usage() | {"gpu_mb": 0}

    def fault(self):
        self.command(b"fatal")
        sys.exit(1)


def main():
    # Libraries print too, so the answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    workload = StandIn(sys.argv[1]) if len(sys.argv) > 1 else Torch()
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        print(json.dumps(getattr(workload, method)(*arguments)), file=answers, flush=True)


if __name__ == "__main__":
    main()
