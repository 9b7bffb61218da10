"""The reports of `triage`, `explain`, `diff`, `top` and `history`, byte for byte. `make expected` renews them."""

import difflib
import gzip
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
EXPECTED = HERE / "expected"
STEPSCOPE = os.path.abspath(os.environ.get("STEPSCOPE", ROOT / "build/release/bin/stepscope"))
FORMATS = {"txt": "text", "md": "markdown", "json": "json"}
MAX_DIFF_LINES = 120

SAMPLES = {
    "sglang": "--layers 4 --steps 7",
    "slower": "--layers 4 --steps 7 --seed 2 --slower 10",
    "vllm": "--engine vllm --ranks 1 --layers 6 --steps 4",
    "eager": "--engine vllm --ranks 1 --layers 6 --steps 1",
    "trtllm": "--engine trtllm --ranks 4 --layers 1 --steps 3",
    "tokenspeed": "--engine tokenspeed --ranks 1 --layers 2 --steps 3",
    "flashrec": "--engine flashrec --layers 2 --steps 4",
}
ODD_TRACES = ("clean.json", "truncated.json.gz", "launches_without_kernels.json")

# The expected files' name, their endings, and the command. JSON is long, so not every case has it.
CASES = [
    ("triage-sglang", "txt md json", "triage sglang"),
    ("triage-one-rank", "txt", "triage sglang --rank 1 --kernel-table-limit 3 --overlap-table-limit 1"),
    ("triage-all-rows", "txt md", "triage vllm --min-share 0"),
    ("triage-mapped", "txt md json", "triage graphs.json --mapping-input eager"),
    ("triage-trtllm", "txt md", "triage trtllm"),
    ("triage-tokenspeed", "txt md", "triage tokenspeed"),
    ("triage-flashrec", "txt md json", "triage flashrec"),
    ("triage-streams", "txt md json", "triage streams.json"),
    ("triage-gemm", "txt", "triage gemm.json --kernel-table-limit 3"),
    ("triage-waiting", "txt", "triage waiting.json --kernel-table-limit 1"),
    ("triage-cpu", "txt md json", "triage cpu.json"),
    ("triage-unmarked", "txt md", "triage unmarked.json"),
    ("triage-truncated", "txt md json", "triage truncated.json.gz"),
    ("triage-no-kernels", "txt md json", "triage launches_without_kernels.json"),
    ("explain-sglang", "txt md json", "explain sglang"),
    ("explain-vllm", "txt md json", "explain vllm"),
    ("explain-eager", "txt", "explain eager --only layers,roofline --min-share 0"),
    ("explain-trtllm", "txt md json", "explain trtllm --only ranks"),
    ("explain-tokenspeed", "txt", "explain tokenspeed"),
    ("explain-flashrec", "txt md json", "explain flashrec"),
    ("explain-waiting", "txt json", "explain waiting.json --only ranges"),
    ("explain-stalled", "txt json", "explain stalled.json --only steps,idle"),
    ("explain-three-ranks", "txt json", "explain three-ranks --only ranges"),
    ("explain-cpu", "txt", "explain cpu.json"),
    ("explain-unmarked", "txt", "explain unmarked.json"),
    ("explain-truncated", "txt md json", "explain truncated.json.gz"),
    ("explain-no-kernels", "txt md json", "explain launches_without_kernels.json"),
    ("diff-slower", "txt md json", "diff sglang slower --fail-above 3"),
    ("diff-faster", "txt", "diff slower sglang --fail-above 3 --rank 0"),
    ("diff-same", "txt md", "diff vllm vllm"),
    ("diff-kernels", "txt md json", "diff graphs.json streams.json"),
    ("diff-engines", "txt md", "diff tokenspeed flashrec"),
    ("diff-unlike", "txt md json", "diff eager unmarked.json"),
    ("diff-no-kernels", "txt md json", "diff clean.json launches_without_kernels.json"),
    ("history", "txt md json", "history history"),
    ("history-range", "txt", "history history --from 2027-01-02T11:18:55Z --to 2027-01-02T11:19:00Z"),
    ("history-nothing", "txt json", "history history --from 2026-01-01 --to 2026-01-01"),
    ("top", "txt", "top state.json"),
    ("top-gpu", "txt", "top gpu_state.json --rows 4"),
]
EXIT_STATUS = {"diff-slower": 1}


def stepscope(folder, words):
    environment = os.environ | {"COLUMNS": "120", "NO_COLOR": "1", "TZ": "UTC"}
    return subprocess.run([STEPSCOPE, *words], cwd=folder, env=environment, capture_output=True, timeout=300)


def with_side_stream(event):
    """The activation runs early on a second stream, beside the GEMM before it, under a new name."""
    if event.get("cat") != "kernel" or "act_and_mul" not in event["name"]:
        return event
    moved = {"name": "acme_act_and_mul_kernel", "ts": event["ts"] - event["dur"] * 0.9, "tid": 21}
    return event | moved | {"args": event["args"] | {"stream": 21}}


def with_a_slow_gemm(event):
    """The widest GEMM of the prefill reaches a third of its share of the roof."""
    is_it = event.get("cat") == "kernel" and event["name"].startswith("nvjet_tst_64x128")
    return event | {"dur": event["dur"] * 3} if is_it else event


def with_a_pause(events, marker, ordinal, pause):
    """All that follows the start of one range comes `pause` microseconds later, and what is open then lasts longer."""
    moment = sorted(event["ts"] for event in events if event["name"].startswith(marker))[ordinal] + 1

    def delayed(event):
        if event["ts"] > moment:
            return event | {"ts": event["ts"] + pause}
        return event | {"dur": event["dur"] + pause} if event["ts"] + event.get("dur", 0) > moment else event

    return [delayed(event) for event in events]


def write_variants(folder):
    """What `stepscope sample` has no flag for, as edits of its traces."""

    def write(name, sample, edit):
        trace = json.loads(gzip.decompress(min((folder / sample).glob("*.json.gz")).read_bytes()))
        (folder / name).write_text(json.dumps(trace | {"traceEvents": list(edit(trace["traceEvents"]))}))

    host = ("cpu_op", "user_annotation", "python_function")
    write("graphs.json", "vllm", list)
    write("streams.json", "vllm", lambda events: map(with_side_stream, events))
    write("gemm.json", "eager", lambda events: map(with_a_slow_gemm, events))
    write("cpu.json", "vllm", lambda events: (event for event in events if event.get("cat") in host))
    write("unmarked.json", "vllm", lambda events: (event for event in events if event.get("cat") not in host))
    write("waiting.json", "flashrec", lambda events: with_a_pause(events, "flashrec.finalize", 0, 5000))
    write("stalled.json", "sglang", lambda events: with_a_pause(events, "cudaGraphLaunch", 3, 9000))
    shutil.copytree(folder / "trtllm", folder / "three-ranks")
    max((folder / "three-ranks").glob("*rank*.json*")).unlink()


def write_inputs(folder):
    for name, flags in SAMPLES.items():
        done = stepscope(folder, ["sample", name, *flags.split()])
        assert done.returncode == 0, done.stderr.decode()
    for name in ODD_TRACES:
        shutil.copy(ROOT / "tests/data/odd_traces" / name, folder)
    shutil.copytree(ROOT / "tests/data/history_0.1.0", folder / "history")
    shutil.copy(HERE / "released/state.json", folder)
    shutil.copy(ROOT / "tests/data/gpu_state.json", folder)
    write_variants(folder)
    arguments = folder / "slower/server_args.json"
    arguments.write_text(json.dumps(json.loads(arguments.read_text()) | {"chunked_prefill_size": 2048}))


def with_relative_paths(text, folder):
    """Text may wrap before an evidence folder's path, and Markdown may escape some of its characters."""
    return re.sub(r"Evidence:\s+\S*/history/", "Evidence: history/", text).replace(f"{folder.resolve()}/", "")


def outputs_of(folder, name, endings, command):
    """Each file's name and text. Standard error is the same in every format, and has a file unless it is empty."""
    outputs, errors = {}, set()
    for ending in endings.split():
        flags = [] if command.startswith("top ") else ["--format", FORMATS[ending]]  # `top` has only text.
        done = stepscope(folder, [*command.split(), *flags])
        assert done.returncode == EXIT_STATUS.get(name, 0), f"{command}: exit {done.returncode}\n{done.stderr.decode()}"
        outputs[f"{name}.{ending}"] = with_relative_paths(done.stdout.decode(), folder)
        errors.add(done.stderr.decode())
    assert len(errors) == 1, f"{command}: standard error depends on the format: {errors}"
    return outputs | {f"{name}.stderr": text for text in errors if text}


def all_outputs():
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        write_inputs(Path(folder))
        cases = pool.map(lambda case: outputs_of(Path(folder), *case), CASES)
        return {name: text for outputs in cases for name, text in outputs.items()}


def difference(name, expected, actual):
    lines = list(difflib.unified_diff(expected.splitlines(True), actual.splitlines(True), f"expected/{name}", "now"))
    rest = f"... and {len(lines) - MAX_DIFF_LINES} more lines\n" if len(lines) > MAX_DIFF_LINES else ""
    return "".join(lines[:MAX_DIFF_LINES]) + rest


class Expected(unittest.TestCase):
    def test_reports_are_as_expected(self):
        expected = {path.name: path.read_bytes().decode() for path in EXPECTED.iterdir()}
        actual = all_outputs()
        for name in sorted(expected | actual):
            with self.subTest(name):
                if changes := difference(name, expected.get(name, ""), actual.get(name, "")):
                    self.fail(f"the output changed. If that is meant, run `make expected`.\n{changes}")


def renew():
    outputs = all_outputs()
    for path in EXPECTED.iterdir():
        path.unlink()
    for name, text in outputs.items():
        (EXPECTED / name).write_bytes(text.encode())


if __name__ == "__main__":
    renew() if sys.argv[1:] == ["--renew"] else unittest.main()
