"""Makes an engine double run a small transformer, on a GPU if there is one, under the real torch.profiler.

The weights are random and the replies are still the mock's; the traces are PyTorch's own.
"""

import os
from concurrent.futures import ThreadPoolExecutor

import scheduler
import torch
from torch.profiler import ProfilerActivity

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WIDTH, VOCABULARY = 64, 1000

# The profiler sees only the thread that started it, so the model and the profiler share one.
worker = ThreadPoolExecutor(1)


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding = torch.nn.Embedding(VOCABULARY, WIDTH)
        self.layers = torch.nn.ModuleList(torch.nn.TransformerEncoderLayer(WIDTH, 2, 4 * WIDTH) for _ in range(2))
        self.head = torch.nn.Linear(WIDTH, VOCABULARY)

    def forward(self, ids):
        hidden = self.embedding(ids)
        for layer in self.layers:
            hidden = layer(hidden)
        return self.head(hidden[-1]).argmax(-1)


class Profiler(scheduler.Profiler):
    session = None

    def begin_session(self):
        activities = [ProfilerActivity.CPU] + [ProfilerActivity.CUDA] * (DEVICE == "cuda")
        stacks, shapes = (self.request.get(field) is not False for field in ("with_stack", "record_shapes"))
        self.session = torch.profiler.profile(activities=activities, with_stack=stacks, record_shapes=shapes)
        self.session.start()

    def export(self, rank, stage):
        def write():
            if not self.session:
                self.begin_session()
            self.session.stop()
            os.makedirs(self.request["output_dir"], exist_ok=True)
            self.session.export_chrome_trace(
                os.path.join(self.request["output_dir"], self.file_name(self, rank, stage))
            )
            self.session = None

        worker.submit(write).result()


class Scheduler(scheduler.Scheduler):
    model = Model().to(DEVICE).eval()

    def forward(self, step):
        def run():
            if self.profiler.steps and not self.profiler.session:
                self.profiler.begin_session()
            _, batch, tokens = step
            with torch.no_grad(), torch.profiler.record_function(scheduler.marker_of(step)):
                self.model(torch.randint(VOCABULARY, (tokens // batch, batch), device=DEVICE)).tolist()

        with self.profiler.lock:
            worker.submit(run).result()
