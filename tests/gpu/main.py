"""Checks the injected library and our advice on a real GPU, and writes the results as one archive of under 16 MiB."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import builder
import results
from checks import CHECKS, STEPS, warmed
from harness import HERE, Bench, Failed, Skipped, require

DEFAULT_SOAK_SECONDS = 40
LIMIT_SECONDS = 560  # Leaves time to stop a check that hangs, within ten minutes.
ARCHIVE_NAME = "stepscope-gpu-results.tar.gz"


def parse_options():
    parser = argparse.ArgumentParser(prog="tests/gpu/run", description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path(), help=f"the folder for {ARCHIVE_NAME} (default: .)")
    names = [check.__name__ for check in CHECKS]
    parser.add_argument("--only", nargs="+", choices=names, metavar="CHECK", help="any of: " + ", ".join(names))
    parser.add_argument("--stepscope", type=Path, help="the program, or the tarball of `make package`")
    parser.add_argument("--soak-seconds", type=float, help=f"for each long run (default {DEFAULT_SOAK_SECONDS})")
    parser.add_argument("--rehearse", metavar="BUILD", help="use that build's doubles: checks this script, not a GPU")
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    options.soak_seconds = options.soak_seconds or (0.2 if options.rehearse else DEFAULT_SOAK_SECONDS)
    return options


def prepare_programs(options, scratch):
    """The archive of `make gpu-checks` brings every program. A checkout builds them, and may be given stepscope."""
    options.programs = HERE / "programs"
    if options.programs.is_dir():
        options.stepscope = options.stepscope or HERE.parents[1] / "bin/stepscope"
    else:
        options.programs = scratch
        builder.build(scratch, "-O0" if options.rehearse else "-O2")
    if not options.stepscope:
        return
    if options.stepscope.name.endswith(".tar.gz"):
        subprocess.run(["tar", "-xf", options.stepscope, "--strip-components=1", "-C", scratch], check=True)
        options.stepscope = scratch / "bin/stepscope"
    version = subprocess.run([options.stepscope, "--version"], capture_output=True, text=True)
    require(version.returncode == 0, f"{version.stderr.strip()}. Bring the archive that `make gpu-checks` writes")
    os.environ["STEPSCOPE_INJECT_LIBRARY"] = str(options.programs / builder.LIBRARY)


def run_check(check, bench, machine):
    result = {"check": check.__name__, "outcome": "passed", "why": "", "found": {}}
    try:
        with bench:
            if time.monotonic() > bench.deadline - 30:
                raise Skipped("the time is up; run it with --only")
            check(bench, machine, result["found"])
    except Skipped as reason:
        result |= {"outcome": "skipped", "why": str(reason)}
    except Exception as error:  # A scarce GPU's time should not be lost to one check's surprise.
        result |= {"outcome": "FAILED", "why": str(error) if isinstance(error, Failed) else repr(error)}
    return result


def run_checks(options, log, archive):
    deadline = time.monotonic() + LIMIT_SECONDS + 2 * max(0, options.soak_seconds - DEFAULT_SOAK_SECONDS)
    with Bench(options, log, deadline) as bench:
        engine = warmed(bench, "off")
        machine = engine.ask("describe") | {"reference": engine.ask("profile", "large", STEPS)}
    print(f"{machine['device']}, PyTorch {machine['torch']}" if machine["torch"] else "A rehearsal, with no GPU")
    report = {"machine": machine, "rehearsal": bool(options.rehearse), "results": []}
    for check in CHECKS:
        if options.only and check.__name__ not in options.only:
            continue
        print(f"== {check.__name__}", file=log, flush=True)
        result = run_check(check, Bench(options, log, deadline), machine)
        print(f"{result['outcome']:8}{result['check']}{': ' if result['why'] else ''}{result['why']}")
        if not options.rehearse or result["outcome"] == "FAILED":
            print("".join(f"        {name}: {value}\n" for name, value in result["found"].items()), end="")
        report["results"].append(result)
        (options.results / "report.json").write_text(json.dumps(report, indent=2) + "\n")
        results.pack(options.results, archive)  # Now, in case the machine is taken away during the next check.
    return int(any(result["outcome"] == "FAILED" for result in report["results"]))


def main():
    sys.stdout.reconfigure(line_buffering=True)
    options = parse_options()
    start = time.monotonic()
    archive = options.output.resolve() / ARCHIVE_NAME
    with tempfile.TemporaryDirectory(prefix="stepscope-gpu-") as scratch:
        options.results = Path(scratch, "results")
        options.results.mkdir()
        log_path = options.results / "log.txt"
        with log_path.open("w") as log:
            try:
                prepare_programs(options, Path(scratch))
                status = run_checks(options, log, archive)
            except (Failed, OSError, subprocess.CalledProcessError) as error:
                print(log_path.read_text(errors="replace")[-2000:], file=sys.stderr)
                print(f"cannot start: {error}. This needs a GPU and PyTorch (set PYTHON to choose).", file=sys.stderr)
                status = 3
        for name in results.pack(options.results, archive):
            print(f"left out, to keep the archive small: {name}")
    print(f"{time.monotonic() - start:.0f} s; the results are in {archive}")
    return status


if __name__ == "__main__":
    sys.exit(main())
