"""simulated_result.py COUNT FILE: writes a result of `bench` for a simulated server whose prefills block each other.

Every 40th request has a long prompt, so the id of each true culprit is a multiple of 40.
"""

import json
import random
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

LONG_EVERY = 40
LONG_TOKENS = 6000
OUTPUT_TOKENS = 24
# All times are in microseconds.
MEAN_INTERVAL = 200_000
STEP = 12_000
PREFILL_PER_TOKEN = 120
HOP = 400
HEADER = (
    "id,server_id,sent_us,received_us,dispatched_us,queued_us,scheduled_us,prefilled_us,first_token_us,end_us,"
    "transfer_us,usual_gap_us,longest_gap_us,input_tokens,cached_tokens,reusable_tokens,output_tokens,preemptions,"
    "pauses_us"
)


@dataclass
class Request:
    number: int
    sent: int
    input_tokens: int
    scheduled: int = 0
    tokens: list[int] = field(default_factory=list)

    def row(self) -> str:
        times = [time - self.sent for time in self.tokens]
        gaps = [(start + HOP, end - start) for start, end in zip(times, times[1:], strict=False)]
        pauses = " ".join(f"{start}+{length}" for start, length in gaps if length > 2 * STEP)
        scheduled = self.scheduled - self.sent
        moments = [self.sent, HOP, 2 * HOP, scheduled, scheduled, times[0], times[0] + HOP, times[-1] + HOP]
        lengths = [0, STEP, max(length for _, length in gaps)]
        counts = [self.input_tokens, 0, 0, OUTPUT_TOKENS, 0]
        return ",".join(map(str, [self.number, "", *moments, *lengths, *counts, pauses]))


def arrivals(count: int) -> Iterator[Request]:
    generator = random.Random(1)
    sent = 0
    for number in range(1, count + 1):
        yield Request(number, sent, LONG_TOKENS if number % LONG_EVERY == 0 else generator.randint(30, 90))
        sent += round(generator.expovariate(1 / MEAN_INTERVAL))


def serve(count: int) -> Iterator[Request]:
    """Yields the requests in the order of sending. A prefill runs alone, and before any decode step."""
    now = 0
    running: list[Request] = []
    for request in [*arrivals(count), None]:
        while running and (request is None or now < request.sent + 2 * HOP):
            now += STEP
            for other in running:
                other.tokens.append(now)
            while running and len(running[0].tokens) == OUTPUT_TOKENS:
                yield running.pop(0)
        if request is not None:
            request.scheduled = max(now, request.sent + 2 * HOP)
            now = request.scheduled + PREFILL_PER_TOKEN * request.input_tokens
            request.tokens.append(now)
            running.append(request)


def write(count: int, path: Path) -> None:
    table = {"version": 1, "start_ns": 1_767_600_000 * 10**9, "csv": [HEADER, *(one.row() for one in serve(count))]}
    run = {"backend": "sglang", "engine": "sglang", "model": "simulated", "completed": count, "request_table": table}
    path.write_text(json.dumps(run) + "\n")


if __name__ == "__main__":
    write(int(sys.argv[1]), Path(sys.argv[2]))
