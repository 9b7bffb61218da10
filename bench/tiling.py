"""tiling.py SOURCE.json.gz COPIES OUT.json.gz: a long trace made of one short one, played again and again.

No two copies overlap in time or share an id, so each count and sum of the result is COPIES times the source's.
"""

import argparse
import gzip
import json
import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

Event = dict[str, Any]

LINKING_ARGUMENTS = {"correlation", "External id", "Ev Idx", "Python id", "Python parent id"}
IDS_IN_A_COPY = 10_000_000
PAUSE_US = 100
# JSON escapes control characters, so these can stand for numbers in its text.
TIME, ID, FENCE = "\x01", "\x02", "\x00"


def write_trace(path: Path, header: dict[str, Any], batches: Iterable[str]) -> None:
    """Each batch is the text of one or more events. The layout and the gzip level decide the reader's speed."""
    with gzip.open(path, "wb", compresslevel=6) as file:
        opening = json.dumps(header | {"traceEvents": []}, indent=2).removesuffix("]\n}")
        file.write(opening.encode())
        separator = "\n"
        for batch in batches:
            file.write((separator + batch).encode())
            separator = ",\n"
        file.write(b"\n  ]\n}\n")


def moving(kind: str, number: int) -> str:
    return f"{FENCE}{kind}{number}{FENCE}"


def members(pairs: dict[str, str]) -> str:
    return ", ".join(f"{json.dumps(key)}: {text}" for key, text in pairs.items())


def stencil_of(event: Event) -> str:
    """An event in Kineto's lines, with the numbers that differ between copies fenced off."""
    rest = dict(event)
    start, duration, flow, arguments = (rest.pop(key, None) for key in ("ts", "dur", "id", "args"))
    microseconds = math.floor(start)
    timing = {"ts": f"{moving(TIME, microseconds)}.{min(round((start - microseconds) * 1000), 999):03}"}
    if duration is not None:
        timing["dur"] = f"{duration:.3f}"
    if flow is not None:
        timing["id"] = moving(ID, flow)
    lines = [members({key: json.dumps(value) for key, value in rest.items()}), members(timing)]
    if arguments is not None:
        texts = {
            key: moving(ID, value) if key in LINKING_ARGUMENTS and type(value) is int else json.dumps(value)
            for key, value in arguments.items()
        }
        lines.append(f'"args": {{\n      {members(texts)}\n    }}')
    return "  {\n    " + ",\n    ".join(lines) + "\n  }"


def copies_of(events: list[Event], copies: int) -> Iterable[str]:
    first = min(event["ts"] for event in events)
    last = max(event["ts"] + event.get("dur", 0) for event in events)
    strides = {TIME: math.ceil(last - first) + PAUSE_US, ID: IDS_IN_A_COPY}
    pieces = ",\n".join(map(stencil_of, events)).split(FENCE)
    numbers = [(int(piece[1:]), strides[piece[0]]) for piece in pieces[1::2]]
    for copy in range(copies):
        pieces[1::2] = [str(number + copy * stride) for number, stride in numbers]
        yield "".join(pieces)


def write_tiled(source: Path, copies: int, path: Path) -> None:
    header = json.loads(gzip.decompress(source.read_bytes()))
    events = header.pop("traceEvents")
    write_trace(path, header, copies_of(events, copies))


def main() -> None:
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("copies", type=int)
    parser.add_argument("out", type=Path)
    flags = parser.parse_args()
    write_tiled(flags.source, flags.copies, flags.out)


if __name__ == "__main__":
    main()
