"""Checks the injected library and our advice on a real GPU, and writes report.json, a log and CUPTI's raw buffers."""

import argparse
import json
import sys
import tempfile
import time
from pathlib import Path

from checks import CHECKS, STEPS, warmed
from harness import Bench, Failed, Skipped, build

DEFAULT_SOAK_SECONDS = 100
LIMIT_SECONDS = 560  # Leaves time to stop a check that hangs, within ten minutes.


def parse_options():
    parser = argparse.ArgumentParser(prog="tests/gpu/run", description=__doc__)
    parser.add_argument("-o", "--output", type=Path, help="the folder for the results (default: a new temporary one)")
    names = [check.__name__ for check in CHECKS]
    parser.add_argument("--only", nargs="+", choices=names, metavar="CHECK", help="any of: " + ", ".join(names))
    parser.add_argument("--stepscope", help="the built program, for its NVML figures and its predicted savings")
    parser.add_argument("--soak-seconds", type=float, help=f"for each long run (default {DEFAULT_SOAK_SECONDS})")
    parser.add_argument("--rehearse", metavar="BUILD", help="use that build's doubles: checks this script, not a GPU")
    options = parser.parse_args()
    options.output = (options.output or Path(tempfile.mkdtemp(prefix="stepscope-gpu-"))).resolve()
    options.output.mkdir(parents=True, exist_ok=True)
    options.soak_seconds = options.soak_seconds or (0.2 if options.rehearse else DEFAULT_SOAK_SECONDS)
    return options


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


def main():
    options = parse_options()
    start = time.monotonic()
    deadline = start + LIMIT_SECONDS + 2 * max(0, options.soak_seconds - DEFAULT_SOAK_SECONDS)
    log_path = options.output / "log.txt"
    with log_path.open("w") as log:
        try:
            with Bench(options, log, deadline) as bench:
                engine = warmed(bench, "off")
                machine = engine.ask("describe") | {"reference": engine.ask("profile", "large", STEPS)}
            build(options.output, "-O0" if options.rehearse else "-O2")
        except (Failed, OSError) as error:
            print(log_path.read_text()[-2000:], file=sys.stderr)
            print(f"cannot start: {error}. This needs a GPU, g++, and PyTorch (set PYTHON to choose).", file=sys.stderr)
            return 3

        print(f"{machine['device']}, PyTorch {machine['torch']}" if machine["torch"] else "A rehearsal, with no GPU")
        report = {"machine": machine, "rehearsal": bool(options.rehearse), "results": []}
        for check in CHECKS:
            if options.only and check.__name__ not in options.only:
                continue
            print(f"== {check.__name__}", file=log, flush=True)
            result = run_check(check, Bench(options, log, deadline), machine)
            print(f"{result['outcome']:8}{result['check']}{': ' if result['why'] else ''}{result['why']}", flush=True)
            if not options.rehearse or result["outcome"] == "FAILED":
                print("".join(f"        {name}: {value}\n" for name, value in result["found"].items()), end="")
            report["results"].append(result)
            (options.output / "report.json").write_text(json.dumps(report, indent=2) + "\n")
    print(f"{time.monotonic() - start:.0f} s; results are in {options.output}")
    return int(any(result["outcome"] == "FAILED" for result in report["results"]))


if __name__ == "__main__":
    sys.exit(main())
