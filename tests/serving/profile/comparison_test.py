"""`stepscope diff` on benchmark results."""

import gzip
import json
import unittest

from harness import ROOT, EngineTest

RESULTS = ROOT / "tests/data/results"
LOAD = {"completed": 100, "total_input_tokens": 5000, "total_output_tokens": 1000, "max_concurrency": 8}


class Comparison(EngineTest):
    def write(self, name, throughputs, **fields):
        runs = (LOAD | {"output_throughput": value} | fields for value in throughputs)
        (self.home / name).write_text("".join(json.dumps(run) + "\n" for run in runs))

    def diff(self, *flags, **expected):
        self.report = json.loads(self.stepscope("diff", "a", "b", "--format", "json", *flags, **expected))
        return {metric["name"]: metric for metric in self.report["metrics"]}

    def test_a_change_counts_only_beyond_the_noise(self):
        self.write("a", [98, 100, 102])
        self.write("b", [88, 90, 92])
        change = self.diff("--fail-above", 5, status=1, says=["throughput is 10.0% worse"])["output_throughput"]
        self.assertEqual(change["verdict"], "slower")
        self.diff("--fail-above", 15)
        self.write("b", [70, 90, 110])
        self.assertEqual(self.diff("--fail-above", 5)["output_throughput"]["verdict"], "within_noise")

    def test_one_run_a_side_has_no_known_noise(self):
        self.write("a", [100], request_rate=float("inf"), mean_e2e_latency_ms=50)  # As SGLang's client writes it.
        self.write("b", [120], request_rate="inf", mean_e2el_ms=40)  # And vLLM's.
        self.assertEqual(self.diff()["mean_e2e_latency_ms"]["verdict"], "too_few_runs")
        self.assertIn("the noise is not known", json.dumps(self.report))

    def test_failed_requests_and_another_load_do_not_pass(self):
        self.write("a", [100, 101])
        self.write("b", [100, 101], failed=9)
        self.diff("--fail-above", 5, status=1, says=["requests failed"])
        self.write("b", [100, 101], total_input_tokens=100)
        self.diff("--fail-above", 5, status=1, says=["no load in common"])

    def test_our_own_sweeps_are_paired_by_load(self):
        url = self.serve("vllm")
        load = "--random-input 9 --random-output 3 --num-prompts 3 --max-concurrency 1,2 --repeat 2".split()
        for name in "ab":
            self.stepscope("bench", "--url", url, *load, "--output-file", name)
        self.diff()
        self.assertEqual(len({metric["load"] for metric in self.report["metrics"]}), 2)
        self.assertNotIn("too_few_runs", json.dumps(self.report))

    def test_each_file_that_bench_writes_gives_the_same_figures(self):
        load = "--random-input 9 --random-output 3 --num-prompts 3 --max-concurrency 2 --goodput ttft:60000".split()
        files = "--output-file a/lines.jsonl --save-result --result-dir a --result-filename saved.json -o a/report.json"
        (self.home / "a").mkdir()
        self.stepscope("bench", "--url", self.serve("sglang"), *load, *files.split())
        for name in ("lines.jsonl", "saved.json", "report.json"):
            (self.home / "b").write_bytes((self.home / "a" / name).read_bytes())
            metrics = self.diff("--fail-above", 0)
            self.assertLessEqual({"output_throughput", "slo_attainment", "p99_e2e_latency_ms"}, set(metrics))
            self.assertEqual({metric["change"] for metric in metrics.values()}, {0})
            self.assertEqual(self.report["before"]["runs"], 1)  # The folder holds three copies of one run.

    def test_the_gate_fails_on_each_clients_files(self):
        for before, after, message in (
            ("sweep_before.jsonl", "sweep_after.jsonl", "All requests failed at concurrency 64"),
            ("seconds_before.json", "seconds_after.json", "Median TTFT is 125.0% worse"),
            ("before", "after", "TPOT is 30.0% worse"),
            ("aiperf_before.json", "aiperf_after.json", "25.0% worse"),
        ):
            with self.subTest(before):
                self.stepscope("diff", RESULTS / before, RESULTS / after, "--fail-above", 5, status=1, says=[message])
                self.stepscope("diff", RESULTS / before, RESULTS / before, "--fail-above", 5)

    def test_triage_takes_what_diff_takes(self):
        self.stepscope("sample", "trace")
        text = json.dumps(LOAD | {"request_rate": float("inf"), "median_itl_ms": 5}, separators=(",", ":"))
        (self.home / "a").write_bytes(gzip.compress(text.encode("utf-8-sig")))
        (self.home / "b").write_text(text, "utf-16")
        self.assertEqual(self.diff()["median_itl_ms"]["change"], 0)
        lengths = {"a": 50, "b": 50, RESULTS / "before": 1000, RESULTS / "aiperf_before.json": 1000}
        for path, length in lengths.items():
            report = json.loads(self.stepscope("triage", "trace", "--benchmark", path, "--format", "json"))
            self.assertEqual(report["workload"]["input_tokens"], length)
        self.write("a", [100], interrupted=True)
        self.stepscope("triage", "trace", "--benchmark", "a", status=2, says=["interrupted"])

    def test_a_folder_with_traces_stands_for_its_traces(self):
        self.stepscope("sample", "a")
        self.write("a/unprofiled.json", [100])
        self.write("b", [100])
        self.stepscope("diff", "a", "b", status=2, says=["b is a benchmark result, but a is not"])
        (self.home / "nothing").mkdir()
        self.stepscope("diff", "b", "nothing", "--fail-above", 5, status=2, says=["holds no benchmark result"])


if __name__ == "__main__":
    unittest.main()
