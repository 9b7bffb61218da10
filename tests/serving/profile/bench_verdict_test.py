"""What `bench` concludes about a mock engine: the verdict, the findings and the gate."""

import json
import unittest

from harness import EngineTest

SHORT = ("--input-len", 20, "--output-len", 8, "--num-prompts", 12)


class Verdict(EngineTest):
    def bench(self, url, *flags, **expected):
        """Returns the text of the report, and leaves the last line of the result file in `stored`."""
        text = self.stepscope("bench", "--url", url, "--output-file", "o.jsonl", *flags, **expected)
        self.stored = json.loads((self.home / "o.jsonl").read_text().splitlines()[-1])
        return " ".join(text.split())

    def test_long_prompts_are_blamed_for_the_requests_that_they_held_up(self):
        url = self.serve("sglang", "--enable-metrics", "--step-ms", 10, "--prefill-ms-per-token", 0.3)
        text = self.bench(url, "--mix", "29:20:8,1:4000:8", "--num-prompts", 60, "--request-rate", 6)
        requests, finding = self.stored["requests"], self.stored["findings"][0]
        self.assertEqual((requests["count"], finding["kind"]), (60, "long_prefill"))
        self.assertEqual(requests["culprits"][0]["input_tokens"], 4000)
        for request in requests["slowest"]:
            self.assertEqual(sum(part["ns"] for part in request["parts"]), request["e2e_ns"])
        ending = text[text.index(requests["verdict"]) :]
        self.assertIn(f"({finding['requests']} of 60 requests)", ending)
        self.assertIn("--chunked-prefill-size", ending)

    def test_a_rate_that_the_request_limit_holds_back_is_not_just_too_high(self):
        url = self.serve("sglang", "--enable-metrics", "--step-ms", 10, "--max-running-requests", 1)
        self.bench(url, *SHORT, "--num-prompts", 60, "--request-rate", 40, says=["(request_limit)"])
        self.assertNotIn("Lower the rate", self.err)
        self.assertIn("--max-running-requests", self.stored["findings"][0]["change"]["flags"])
        self.assertIn("offered_rate_missed", [warning["code"] for warning in self.stored["warnings"]])

    def test_each_line_of_a_sweep_keeps_its_own_warnings(self):
        self.bench(self.serve("vllm"), "--mix", "99:20:4,1:50:4", "--num-prompts", 4, "--max-concurrency", "1,2")
        for line in (self.home / "o.jsonl").read_text().splitlines():
            codes = [warning["code"] for warning in json.loads(line)["warnings"]]
            self.assertEqual((codes.count("mix_part_not_sent"), codes.count("few_samples")), (1, 1))

    def test_the_table_of_requests_holds_no_key_and_no_text(self):
        key = "very-private-key-123"
        url = self.serve("vllm", "--api-key", key, "--fault", "key-in-id")
        (self.home / "p.jsonl").write_text('{"prompt": "my private diary", "max_tokens": 4}\n' * 4)
        self.bench(url, "--api-key", key, "--dataset-path", "p.jsonl", "--num-prompts", 4, "--output-details")
        rows = self.stored["request_table"]["csv"][1:]
        self.assertEqual(len({row.split(",")[1] for row in rows}), 4)
        self.assertNotIn("private", json.dumps(self.stored))
        self.assertNotIn(" w w", json.dumps([self.stored["request_table"], self.stored["requests"]]))

    def test_the_gate_fails_below_the_share_and_still_reports(self):
        url = self.serve("vllm", "--step-ms", 5)
        self.bench(url, *SHORT, "--goodput", "e2el:60000", "--min-attainment", 1)
        says = ["below --min-attainment 0.5: it is 0%."]
        text = self.bench(url, *SHORT, "--goodput", "e2el:1", "--min-attainment", 0.5, status=1, says=says)
        self.assertIn("Serving benchmark", text)
        self.assertEqual(self.stored["slo_attainment"], 0)
        unknown = ("--goodput", "tpot:500", "--disable-stream", "--min-attainment", 0.5)
        self.bench(url, *SHORT, *unknown, status=1, says=["is not known"])
        self.stepscope("bench", "--url", url, "--min-attainment", 0.5, status=2, says=["needs SLOs"])

    def test_a_sweep_states_the_highest_load_within_the_slos(self):
        text = self.bench(self.serve("vllm"), *SHORT, "--max-concurrency", "1,4", "--goodput", "e2el:60000")
        self.assertIn("The highest measured load that met the SLOs is concurrency 4 (100%).", text)

    def test_a_mixture_has_its_exact_shares_in_a_shuffled_order(self):
        url = self.serve("vllm")
        self.bench(url, "--mix", "75%:10:2,25%:50:3", "--num-prompts", 20, "--output-details")
        sent = list(zip(self.stored["input_lens"], self.stored["output_lens"], strict=True))
        self.assertEqual(sorted(sent), [(10, 2)] * 15 + [(50, 3)] * 5)
        self.assertNotEqual(sorted(sent), sent)
        self.assertEqual((self.stored["mix"], self.stored["random_input_len"]), ("0.75:10:2,0.25:50:3", 20))
        for flags in (("--input-len", 5), ("--dataset-name", "generated-shared-prefix")):
            self.stepscope("bench", "--url", url, "--mix", "1:10:2", *flags, status=2, says=["Leave one of them out"])

    def test_two_mixtures_with_the_same_means_are_different_loads(self):
        url = self.serve("vllm")
        for name, mix in (("a", "1:10:4,1:50:4"), ("b", "1:50:4,1:10:4"), ("c", "1:29:4,1:31:4")):
            self.stepscope("bench", "--url", url, "--mix", mix, "--num-prompts", 4, "--output-file", name + ".jsonl")
        self.assertNotIn("no load in common", self.stepscope("diff", "a.jsonl", "b.jsonl"))
        self.assertIn("no load in common", self.stepscope("diff", "a.jsonl", "c.jsonl"))


if __name__ == "__main__":
    unittest.main()
