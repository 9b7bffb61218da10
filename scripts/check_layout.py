#!/usr/bin/env python3
"""Checks which part of src/ includes which, against the rule that docs/architecture.md draws."""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

# Each area may include itself and these.
AREAS = {
    "base": [],
    "knowledge": ["base"],
    "diagnosis": ["base", "knowledge"],
    "trace": ["base", "knowledge", "diagnosis"],
    "analysis": ["base", "knowledge", "diagnosis", "trace"],
    "report": ["base", "knowledge", "diagnosis", "trace", "analysis"],
    "serving": ["base", "knowledge", "diagnosis"],
    "monitor": ["base", "knowledge", "diagnosis", "serving"],
    "app": ["base", "knowledge", "diagnosis", "trace", "analysis", "report", "serving", "monitor"],
}

# Code that is loaded into the engine links none of our libraries, so from base it takes only headers that stand alone.
INJECTED = ["monitor/snapshot", "monitor/collect", "monitor/inject"]
INJECTED_MAY_INCLUDE = [*INJECTED, "base/core/error.h", "base/core/numbers.h"]

# Only the table of formats knows a format's reader.
READERS = ["trace/vendors", "trace/kineto"]
READERS_KNOWN_TO = "trace/formats"

# Libraries report through Progress. These pass on a child's streams, or have no caller to report to.
MAY_PRINT = ["app/cli", "base/os", "monitor/supervisor", *INJECTED]
PRINTS = re.compile(
    r"\bstd(?:out|err)\b(?!\")|\bSTD(?:OUT|ERR)_FILENO\b|std::c(?:out|err|log)\b|\b(?:fmt::print|printf|puts)\("
)
INCLUDE = re.compile(r'#include "([^"]+)"')


def folder_of(path: str) -> str:
    return "/".join(path.split("/")[:2])


def include_fault(folder: str, header: str) -> str | None:
    area, other = folder.split("/")[0], header.split("/")[0]
    if other != area and other not in AREAS[area]:
        return f"{area} may include only {', '.join([area, *AREAS[area]])}"
    if folder in INJECTED and header not in INJECTED_MAY_INCLUDE and folder_of(header) not in INJECTED_MAY_INCLUDE:
        return f"the injected library may include only {', '.join(INJECTED_MAY_INCLUDE)}"
    if folder_of(header) in READERS and folder not in (folder_of(header), READERS_KNOWN_TO):
        return f"reach a format's reader through {READERS_KNOWN_TO}"
    return None


def faults(source: Path) -> Iterator[str]:
    uses: dict[str, set[str]] = {}
    for path in sorted(path for path in source.rglob("*") if path.suffix in (".cc", ".h")):
        name = path.relative_to(source).as_posix()
        folder = folder_of(name)
        if name.count("/") != 2 or name.split("/")[0] not in AREAS:
            yield f"{name}: a source file belongs in <area>/<folder>/, and the areas are {', '.join(AREAS)}"
            continue
        for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
            if found := INCLUDE.match(line):
                uses.setdefault(folder, set()).update({folder_of(found[1])} - {folder})
                if fault := include_fault(folder, found[1]):
                    yield f"{name}:{number}: includes {found[1]}, but {fault}"
            elif folder not in MAY_PRINT and PRINTS.search(line.split("//")[0]):
                yield f"{name}:{number}: only app/cli prints; return the result, or tell the caller's Progress"
    try:
        TopologicalSorter(uses).prepare()
    except CycleError as cycle:
        yield f"these folders include each other: {' <- '.join(cycle.args[1])}"


def main() -> int:
    source = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).resolve().parents[1] / "src"
    found = list(faults(source))
    for fault in found:
        print(fault, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
