"""The benchmarks' traces. Each is made once, and kept in build/bench."""

import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import generators
import tiling

ROOT = Path(__file__).resolve().parent.parent
CACHE = ROOT / "build" / "bench"
DATA = Path(os.environ.get("STEPSCOPE_DATA", ROOT.parent / "shared" / "data"))
STACK_DEPTH = 1000


@dataclass(frozen=True)
class Input:
    label: str
    folder: Path

    def traces(self) -> list[Path]:
        return sorted(self.folder.glob("*.json.gz"))


def note(text: str) -> None:
    print(f"bench: {text}", file=sys.stderr, flush=True)


def cached(name: str, fill: Callable[[Path], object]) -> Path:
    """The folder gets its name only when it is whole."""
    folder = CACHE / name
    if not folder.exists():
        note(f"making {folder}")
        partial = CACHE / f"{name}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        fill(partial)
        partial.rename(folder)
    return folder


def generated(name: str, write: Callable[[Path], None]) -> Path:
    """The folder is named after the generators' source too, so that no edit of them is measured on an old trace."""
    source = b"".join(Path(str(module.__file__)).read_bytes() for module in (generators, tiling))
    return cached(f"{name}_{hashlib.sha256(source).hexdigest()[:8]}", lambda folder: write(folder / "trace.json.gz"))


def sample(program: str, ranks: int, *flags: str) -> Input:
    def fill(folder: Path) -> None:
        command = [program, "sample", str(folder), "--ranks", str(ranks), *flags]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    name = "_".join(["sample", str(ranks), *(flag.lstrip("-") for flag in flags)])
    return Input(f"{ranks} synthetic ranks", cached(name, fill))


def tiled(program: str, kind: str, copies: int, public: str, stand_in_flags: str) -> Input:
    sources = sorted((DATA / "traces" / public).glob("*.json.gz"))
    if not sources:
        note(f"{public} is not in {DATA}/traces, so a synthetic trace stands in; the targets were set for the real one")
        kind = f"synthetic {kind}"
        sources = sample(program, 1, *stand_in_flags.split()).traces()
    name = f"{kind.replace(' ', '_')}_{copies}"
    return Input(f"{kind}, {copies} copies", generated(name, lambda path: tiling.write_tiled(sources[0], copies, path)))


def frame_heavy(program: str, copies: int) -> Input:
    return tiled(program, "frame-heavy", copies, "sglang_prefill", "--layers 128 --steps 1")


def kernel_dense(program: str, copies: int) -> Input:
    return tiled(program, "kernel-dense", copies, "vllm_rtx3090_a", "--engine vllm --layers 36 --steps 15")


def one_pass(kernels: int) -> Input:
    folder = generated(f"pass_{kernels}", lambda path: generators.write_one_pass(kernels, path))
    return Input(f"one pass of {kernels:,} kernels", folder)


def stacks(deep: bool) -> Input:
    folder = generated("deep" if deep else "shallow", lambda path: generators.write_stacks(STACK_DEPTH, deep, path))
    return Input(f"{STACK_DEPTH:,}-deep stacks" if deep else "shallow stacks", folder)
