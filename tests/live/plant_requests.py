"""Plants each cause of slow requests on a real server on the CPU, and scores what Stepscope names.

plant_requests.py record FOLDER ENGINE SEEDS [CAUSE...]
    Runs `bench` once for each cause and seed, such as 1,2,3, and saves FOLDER/ENGINE/CAUSE-SEED.jsonl.
plant_requests.py score FOLDER
    Triages each result, and again without the engine's own timing, as if the server had been launched with no flag.
plant_requests.py advise FOLDER ENGINE SEEDS
    Repeats the recorded loads that have long prompts with the flags that their finding advises, and compares the tails.
"""

import csv
import json
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from plant import SMALL_CACHE, serve

STEPSCOPE = os.environ.get("STEPSCOPE", Path(__file__).parents[2] / "build/release/bin/stepscope")
TIMING_FLAGS = {"sglang": "", "vllm": "--enable-per-request-metrics --enable-prompt-tokens-details", "llama": ""}
LONG = 600  # Only the planted prompts have this many tokens.
BLOCK = 16


def request(at_s, prompt, output):
    return {"timestamp": round(at_s, 3), "input_length": prompt, "output_length": output}


def short_requests(rng, count, gap_s, outputs):
    return [
        request(gap_s * (i + rng.uniform(0, 0.5)), rng.randint(24, 48), rng.randint(*outputs)) for i in range(count)
    ]


def healthy(rng, _engine):
    return short_requests(rng, rng.randint(10, 14), rng.uniform(0.5, 1.1), (8, 30)), []


def long_prompts(rng, _engine):
    gap_s = rng.uniform(0.8, 1.3)
    long = [request(gap_s * (at + rng.random()), rng.randint(700, 1300), 4) for at in (1, 8)]
    return short_requests(rng, 14, gap_s, (3, 6)) + long, []


def stalled_decoding(rng, _engine):
    streams = short_requests(rng, rng.randint(2, 4), 0.2, (70, 100))
    return [*streams, request(rng.uniform(1.5, 2.5), rng.randint(900, 1500), 4)], []


def request_limit(rng, _engine):
    return short_requests(rng, rng.randint(14, 22), rng.uniform(0.06, 0.15), (12, 28)), []


def kv_capacity(rng, engine):
    # A block of vLLM's holds 128 tokens on a CPU, so these requests never outgrow theirs.
    prompts, outputs = ((56, 72), (85, 110)) if engine == "sglang" else ((515, 560), (25, 50))
    gap_s = rng.uniform(0.02, 0.1)
    return [request(gap_s * i, rng.randint(*prompts), rng.randint(*outputs)) for i in range(rng.randint(6, 7))], []


def preemption(rng, engine):
    if engine == "vllm":
        return [request(rng.uniform(0, 0.1), rng.randint(498, 508), rng.randint(28, 45)) for _ in range(4)], []
    # SGLang reserves room for the whole output of a request with ignore_eos, so that one is never preempted.
    output = rng.randint(85, 110)
    body = json.dumps({"sampling_params": {"min_new_tokens": output}})
    rows = [request(rng.uniform(0, 0.3), rng.randint(56, 72), output) for _ in range(rng.randint(5, 6))]
    return rows, ["--disable-ignore-eos", "--extra-request-body", body]


def evicted_prefixes(rng, engine):
    prefixes, blocks = rng.randint(5, 6), rng.randint(*((11, 14) if engine == "sglang" else (32, 34)))
    rows = [
        request(0, BLOCK * (blocks + 1), rng.randint(2, 6))
        | {"hash_ids": [*(100 * (i % prefixes) + block for block in range(blocks)), 10_000 + i]}
        for i in range(2 * prefixes)
    ]
    return rows, ["--no-self-timed", "--max-concurrency", "1"]


# The first finding that each load should give.
KINDS = {
    healthy: None,
    long_prompts: "long_prefill",
    stalled_decoding: "long_prefill",
    request_limit: "request_limit",
    kv_capacity: "kv_capacity",
    preemption: "kv_capacity",
    evicted_prefixes: "cache_eviction",
}
LAUNCHES = {
    "sglang": {
        "": [healthy, long_prompts, stalled_decoding],
        "--max-running-requests 4": [request_limit],
        SMALL_CACHE: [kv_capacity, evicted_prefixes],
        f"{SMALL_CACHE} --schedule-conservativeness 0.1": [preemption],
    },
    "vllm": {
        "": [healthy, long_prompts, stalled_decoding],
        "--max-num-seqs 4": [request_limit],
        "--num-gpu-blocks-override 18": [kv_capacity, preemption, evicted_prefixes],
    },
}


def bench(url, engine, cause, seed, result):
    rows, flags = cause(random.Random(f"{cause.__name__} {seed}"), engine)
    result.unlink(missing_ok=True)
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as load:
        load.writelines(json.dumps(row) + "\n" for row in sorted(rows, key=lambda row: row["timestamp"]))
        load.flush()
        trace = ["--dataset-name", "timed_trace", "--dataset-path", load.name, "--timed-trace-sec-multiplier", "1"]
        command = [STEPSCOPE, "bench", "--url", url, *trace, *flags, "--output-file", result, "--format", "json"]
        return json.loads(subprocess.check_output(command))


def record(output, engine, seeds, *causes):
    folder = Path(output, engine)
    folder.mkdir(parents=True, exist_ok=True)
    for flags, loads in LAUNCHES[engine].items():
        if chosen := [cause for cause in loads if not causes or cause.__name__ in causes]:
            with serve(engine, f"{flags} {TIMING_FLAGS[engine]}", folder / f"{chosen[0].__name__}.log") as url:
                for cause in chosen:
                    for seed in seeds.split(","):
                        bench(url, engine, cause, seed, folder / f"{cause.__name__}-{seed}.jsonl")


def without_engine_timing(result):
    table = result["request_table"]
    names = table["csv"][0].split(",")
    dropped = {"received_us", "dispatched_us", "queued_us", "scheduled_us", "prefilled_us"}
    rows = [
        ",".join("" if name in dropped else cell for name, cell in zip(names, row.split(","), strict=True))
        for row in table["csv"][1:]
    ]
    return result | {"request_table": table | {"csv": [table["csv"][0], *rows]}}


def triage(result):
    with tempfile.NamedTemporaryFile("w", suffix=".jsonl") as file:
        json.dump(result, file)
        file.flush()
        return json.loads(subprocess.check_output([STEPSCOPE, "triage", file.name, "--format", "json"]))


def judge(result, cause):
    """Returns whether the first finding is the planted cause, and how many culprits are named rightly and in all."""
    report = triage(result)
    kind = report["findings"][0]["kind"] if report["findings"] else None
    planted = {row["id"] for row in report["requests"]["culprits"] if row["input_tokens"] >= LONG}
    named = [culprit for row in report["requests"]["slowest"] for culprit in row["held_up_by"]]
    return kind == KINDS[cause], sum(culprit in planted for culprit in named), len(named)


def score(folder):
    for name, change in (("With the engine's timing", dict), ("From the client alone", without_engine_timing)):
        totals = Counter()
        for cause in KINDS:
            for path in sorted(Path(folder).glob(f"*/{cause.__name__}-*.jsonl")):
                is_right, right, named = judge(change(json.loads(path.read_text())), cause)
                group = "healthy" if cause is healthy else "planted"
                totals.update({group: 1, f"{group} right": int(is_right), "culprits right": right, "culprits": named})
                if not is_right or right < named:
                    print(f"  {path}: the first finding is right: {is_right}; {right} of {named} culprits are")
        groups = ("planted", "healthy", "culprits")
        print(f"{name}:", ", ".join(f"{totals[f'{group} right']} of {totals[group]} {group}" for group in groups))


def describe_tail(path):
    rows = list(csv.DictReader(json.loads(path.read_text())["request_table"]["csv"]))

    def longest(column, is_long):
        return max(int(row[column] or 0) for row in rows if (int(row["input_tokens"]) >= LONG) == is_long) / 1e6

    return (
        f"short requests: TTFT {longest('first_token_us', False):.2f} s, gap {longest('longest_gap_us', False):.2f} s; "
        f"long: TTFT {longest('first_token_us', True):.2f} s"
    )


def advise(output, engine, seeds):
    before, after = Path(output, engine), Path(output, engine, "advised")
    after.mkdir(exist_ok=True)
    for cause in (long_prompts, stalled_decoding):
        names = {seed: f"{cause.__name__}-{seed}.jsonl" for seed in seeds.split(",")}
        finding = triage(json.loads((before / next(iter(names.values()))).read_text()))["findings"][0]
        flags = " ".join(finding["change"]["flags"])
        print(f"{engine} {flags}")
        with serve(engine, f"{flags} {TIMING_FLAGS[engine]}", after / f"{cause.__name__}.log") as url:
            for seed, name in names.items():
                bench(url, engine, cause, seed, after / name)
                print(f"{name}\n  before: {describe_tail(before / name)}\n  after:  {describe_tail(after / name)}")


if __name__ == "__main__":
    commands = {"record": record, "score": score, "advise": advise}
    if len(sys.argv) < 3 or sys.argv[1] not in commands:
        sys.exit(__doc__)
    commands[sys.argv[1]](*sys.argv[2:])
