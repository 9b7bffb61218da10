#!/usr/bin/env python3
"""Compiles each C++ file of the dev preset by itself, which shows the missing includes that a unity build hides.

Parsing the libraries' headers is most of the work. So files that reach the same large ones share a precompiled header,
which holds only what every one of them includes anyway.
"""

import functools
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COMPILER = ["clang++-16", "-std=c++20", "-pthread", "-w"]
LARGE = {"CLI/CLI.hpp", "gmock/gmock.h", "nlohmann/json.hpp", "filesystem", "functional", "map"}
INCLUDE = re.compile(r'^#include (?:<([^>]+)>|"([^"]+)")', re.MULTILINE)


@functools.cache
def library_headers(file: Path) -> frozenset[str]:
    """The standard and large headers that a file includes, itself or through ours."""
    found: set[str] = set()
    for library, own in INCLUDE.findall(file.read_text(encoding="utf-8")):
        if library in LARGE or re.fullmatch(r"[a-z_]+", library):
            found.add(library)
        for path in (ROOT / "src" / own, ROOT / own):
            if path.is_file():
                found |= library_headers(path)
    return frozenset(found)


def paths_and_macros(command: str) -> list[str]:
    words = shlex.split(command.replace("-isystem ", "-isystem"))
    return [word for word in words if word.startswith(("-I", "-isystem", "-D"))]


def passes(arguments: list[str]) -> bool:
    return subprocess.run([*COMPILER, *arguments], check=False).returncode == 0


def main() -> int:
    subprocess.run([ROOT / "scripts/setup", "clang-16"], check=True)
    subprocess.run(["cmake", "--preset", "dev"], cwd=ROOT, stdout=subprocess.DEVNULL, check=True)
    entries = json.loads((ROOT / "build/dev/compile_commands.json").read_text(encoding="utf-8"))
    flags = {Path(e["file"]): paths_and_macros(e["command"]) for e in entries if e["file"].endswith(".cc")}
    groups: dict[frozenset[str], list[Path]] = defaultdict(list)
    for file in flags:
        groups[library_headers(file) & LARGE].append(file)

    precompiles, compiles = [], []
    with tempfile.TemporaryDirectory() as folder:
        for number, files in enumerate(groups.values()):
            header = Path(folder, f"{number}.h")
            shared = frozenset.intersection(*map(library_headers, files))
            header.write_text("".join(f"#include <{name}>\n" for name in sorted(shared)))
            precompiles.append(["-fpch-instantiate-templates", "-xc++-header", str(header), "-o", f"{header}.pch"])
            compiles += [["-fsyntax-only", "-include-pch", f"{header}.pch", *flags[file], str(file)] for file in files]
        with ThreadPoolExecutor(int(os.environ.get("JOBS", os.cpu_count() or 1))) as pool:
            if not all(pool.map(passes, precompiles)):
                return 1
            failures = list(pool.map(passes, compiles)).count(False)
    print(f"{len(compiles) - failures} of {len(compiles)} files compile by themselves")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
