"""Real output against the published JSON Schemas."""

import json
import unittest
from pathlib import Path

from common import DATA, ROOT, ReportTest, harness_of, needs_data, real_logs, real_runs
from jsonschema import Draft202012Validator

monitor = harness_of("monitor")


def closed(name):
    """The published schema allows new fields. This one does not, so that none goes undescribed."""
    schema = json.loads((ROOT / "schemas" / f"{name}.schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    for key, definition in schema["$defs"].items():
        if "properties" in definition and (name, key) != ("bench", "run"):  # A run's fields also stand at the top.
            definition["additionalProperties"] = False
    return Draft202012Validator(schema | {"unevaluatedProperties": False})


def faults(name, text):
    return sorted({f"{fault.json_path}: {fault.message[:200]}" for fault in closed(name).iter_errors(json.loads(text))})


class Reports(ReportTest):
    def check(self, command, *arguments):
        with self.subTest(command=command, arguments=arguments):
            self.assertEqual(faults(command, self.stepscope(command, *arguments, "--format", "json"))[:5], [])

    def test_each_engines_sample(self):
        for engine in ("sglang", "vllm", "trtllm", "tokenspeed", "flashrec"):
            run = self.sample(engine, "--engine", engine, "--steps", 6)
            self.check("triage", run, "--min-share", 0)
            self.check("explain", run)
        self.check("explain", "sglang", "--only", "idle")
        self.check("diff", "sglang", self.sample("after", "--seed", 2, "--slower", 10), "--fail-above", 50)

    def test_a_wrong_document_is_refused(self):
        report = json.loads(self.stepscope("triage", self.sample(), "--format", "json"))
        report["traces"][0]["gpu"] = {"events": 1.5, "total_ns": 1, "extra": 0}
        self.assertEqual(len(faults("triage", json.dumps(report))), 3)

    @needs_data
    def test_real_traces(self):
        for run in real_runs():
            self.check("triage", run, "--min-share", 0)
            self.check("explain", run)
        for pair in ("transformers_h100 transformers_mi300", "vllm_rtx3090_a vllm_rtx3090_b", "vllm_b200 vllm_decode"):
            self.check("diff", *(DATA / "traces" / name for name in pair.split()))

    @needs_data
    def test_logs_and_metrics_beside_traces(self):
        self.check("triage", *real_logs())
        self.check("triage", self.sample() / "server.log", "sample")

    @needs_data
    def test_captures(self):
        for path in DATA.glob("captures/*/*"):
            if "hip_api" not in path.name:
                self.check("triage", path)
                self.check("explain", path)

    @needs_data
    def test_damaged_traces(self):
        rows = [line.split("\t") for line in (DATA / "odd_traces/expected.tsv").read_text().splitlines()]
        for name in (row[0] for row in rows if row[1] == "0"):
            self.check("triage", DATA / "odd_traces" / name)
            self.check("explain", DATA / "odd_traces" / name)

    def test_bench(self):
        self.check(*self.bench("--output-details"))
        self.check(*self.bench("--max-concurrency", "1,2", "--disable-stream"))
        self.check(*self.bench("--max-concurrency", "1,2", "--goodput", "ttft:60000"))

    def test_a_profiles_folder(self):
        self.stepscope("profile", "--num-q", 2, "--min-accuracy", 0, "--", *self.command("sglang"))
        for name, file in (
            ("manifest", "manifest"),
            ("accuracy", "accuracy"),
            ("triage", "report"),
            ("unprofiled",) * 2,
        ):
            self.assertEqual(faults(name, (self.run_folder() / f"{file}.json").read_text()), [])

    def test_a_profiled_load(self):
        load = "--skip-accuracy --num-prompts 2 --input-len 8 --output-len 8 --profile-steps 0".split()
        self.stepscope("profile", *load, "--", *self.command("sglang", "--wall-clock-traces"))
        report = (self.run_folder() / "report.json").read_text()
        self.assertTrue(json.loads(report)["request_waits"])
        self.assertEqual(faults("triage", report), [])
        self.assertEqual(faults("profiled_requests", (self.run_folder() / "profiled_requests.json").read_text()), [])

    def test_tune(self):
        flags = "--format json --num-q 2 --num-prompts 2 --input-len 8 --output-len 8 --vary step-ms=1".split()
        line = self.command("sglang", "--step-ms", 30)
        self.assertEqual(faults("tune", self.stepscope("tune", *flags, "--", *line)), [])
        self.assertEqual(faults("tune_plan", self.stepscope("tune", "--dry-run", *flags, "--", *line)), [])

    def test_tune_with_a_finding(self):
        flags = "--format json --skip-accuracy --no-profile --num-prompts 8 --input-len 8 --output-len 8".split()
        line = self.command("sglang", "--step-ms", 20, "--max-running-requests", 1)
        report = self.stepscope("tune", *flags, "--", *line)
        self.assertTrue(json.loads(report)["predictions"])
        self.assertEqual(faults("tune", report), [])

    def test_a_failed_profiles_manifest(self):
        self.stepscope("profile", "--", *self.command("sglang", "--fault", "dies"), status=3)
        self.assertEqual(faults("manifest", json.dumps(self.manifest())), [])


class Signals(monitor.WrapperTest):
    def test_while_running_and_after_a_crash(self):
        page = '# TYPE t histogram\nt_bucket{le="1"} 1\nt_bucket{le="+Inf"} 2\nt_sum 3\nt_count 2\n'
        script = "echo '[2026-01-02 03:04:06 TP1] ERROR it broke' >&2; read line; exit 4"
        state = self.folder / "state.json"
        run = self.wrap(script, "--metrics-port", self.site(page).port, "--state-file", state)
        run.await_signals(lambda signals: monitor.stats(signals, "t") and signals["errors"])
        for query in ("", "?window=60s"):
            self.assertEqual(faults("signals", json.dumps(run.signals(query))), [])
        run.communicate(b"\n")
        self.assertEqual(faults("signals", state.read_text()), [])
        history = self.stepscope("history", "--format", "json").stdout
        self.assertTrue(json.loads(history)["incidents"])
        self.assertEqual(faults("history", history), [])

    def test_with_a_stand_in_gpu(self):
        build = Path(monitor.STEPSCOPE).parents[1]
        majors = [path.parent.name[4:] for path in build.glob("lib/standin/cuda*/libcuda.so.1")]
        if not majors:
            self.skipTest("needs NVIDIA's headers: run scripts/cupti, then cmake again")
        run = self.wrap([build / "bin/standin_engine"], env={"STEPSCOPE_SNAPSHOT_INTERVAL_MS": "20"})
        run.stdin.write(f"cuda {majors[0]}\ninit{monitor.ONE_STEP}".encode())
        self.assertEqual(faults("signals", json.dumps(run.await_signals(lambda signals: signals["graphs"]))), [])


if __name__ == "__main__":
    unittest.main()
