"""`stepscope diff` on benchmark results."""

import json
import unittest

from harness import EngineTest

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
        change = self.diff("--fail-above", 5, status=1, says=["output_throughput is 10.0% worse"])["output_throughput"]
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
        self.diff("--fail-above", 5, "--strict", status=2, says=["no load in common"])

    def test_our_own_sweeps_are_paired_by_load(self):
        url = self.serve("vllm")
        load = "--random-input 9 --random-output 3 --num-prompts 3 --max-concurrency 1,2 --repeat 2".split()
        for name in "ab":
            self.stepscope("bench", "--url", url, *load, "--output-file", name)
        self.diff()
        self.assertEqual(len({metric["load"] for metric in self.report["metrics"]}), 2)
        self.assertNotIn("too_few_runs", json.dumps(self.report))


if __name__ == "__main__":
    unittest.main()
