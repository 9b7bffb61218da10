import csv
import json
import signal
import subprocess
import unittest

from harness import EngineTest, steps_in, wait_for

FIXED = ("--random-input", 40, "--random-output", 6, "--num-prompts", 8)


class Bench(EngineTest):
    def bench(self, url, *flags, **expected):
        return json.loads(self.stepscope("bench", "--url", url, "--format", "json", *flags, **expected))

    def test_every_route_gives_the_servers_counts(self):
        url = self.serve("sglang")
        for backend in ("sglang", "sglang-oai", "sglang-oai-chat"):
            result = self.bench(url, *FIXED, "--backend", backend, "--output-details")
            self.assertNotIn("cach", self.err)
            self.assertEqual((result["schema"], result["completed"], result["failed"]), ("stepscope.bench/1", 8, 0))
            self.assertEqual((result["input_lens"], result["output_lens"]), ([40] * 8, [6] * 8))
            self.assertEqual([len(gaps) for gaps in result["itls"]], [5] * 8)
            self.assertEqual(result["generated_texts"][0], " w" * 6)
            self.assertIsNone(result["total_output_tokens_retokenized"])
        prompts = [body["input_ids"] for body in self.bodies("/generate")]
        self.assertEqual(len({tuple(prompt[:2]) for prompt in prompts}), 9)

    def test_a_sweep_writes_a_line_and_a_row_for_each_run(self):
        url = self.serve("vllm")
        result = self.bench(url, *FIXED, "--max-concurrency", "1,4", "--output-file", "o.jsonl", "--tag", "=a,b")
        self.assertEqual([run["max_concurrency"] for run in result["runs"]], [1, 4])
        self.assertLessEqual(result["runs"][0]["concurrency"], 1)
        lines = [json.loads(line) for line in (self.home / "o.jsonl").read_text().splitlines()]
        self.assertEqual([len(line.pop("request_table")["csv"]) for line in lines], [1 + 8] * 2)
        self.assertEqual(lines, result["runs"])
        rows = list(csv.DictReader((self.home / "bench_results.csv").read_text().splitlines()))
        self.assertEqual([(row["tag"], row["total_output_tokens"]) for row in rows], [("'=a,b", "48")] * 2)

    def test_a_second_sweep_adds_its_rows(self):
        url = self.serve("vllm")
        for tag in "ab":
            self.bench(url, *FIXED, "--max-concurrency", "1,4", "--tag", tag)
        rows = csv.DictReader((self.home / "bench_results.csv").read_text().splitlines())
        self.assertEqual([row["tag"] for row in rows], list("aabb"))

    def test_ctrl_c_keeps_the_requests_that_had_ended(self):
        flags = (*FIXED[:-1], 100_000, "--max-concurrency", 1, "--output-file", "o.jsonl")
        program = self.start("bench", "--url", self.serve("vllm"), *flags)
        wait_for(lambda: len(self.bodies("/v1/completions")) > 8)
        program.send_signal(signal.SIGINT)
        self.assertIn("cut short", self.finish(program, 130) + self.err)
        run = json.loads((self.home / "o.jsonl").read_text())
        self.assertEqual((run["interrupted"], run["failed"]), (True, 0))
        self.assertGreater(run["completed"], 3)

    def test_the_cache_is_flushed_with_the_admin_key(self):
        url = self.serve("sglang", "--api-key", "user-key", "--admin-api-key", "admin-key")
        flags = (*FIXED, "--api-key", "user-key", "--flush-cache")
        self.stepscope("bench", "--url", url, *flags, status=3, says=["needs the admin key", "--admin-api-key"])
        self.assertEqual(self.bench(url, *flags, "--admin-api-key", "admin-key")["completed"], 8)

    def test_arrivals_follow_the_rate(self):
        result = self.bench(self.serve("vllm"), *FIXED, "--request-rate", 20, "--output-details")
        self.assertGreater(result["start_times"][-1], 0.1)

    def test_prompts_come_from_a_file(self):
        url = self.serve("vllm")
        turns = [{"from": "human", "value": "one two three"}, {"from": "gpt", "value": "x" * 20}]
        (self.home / "s.json").write_text(json.dumps([{"conversations": turns}, {"conversations": []}]))
        result = self.bench(url, "--dataset-path", "s.json", "--num-prompts", 2, says=["1 row", "repeated"])
        self.assertEqual((result["total_input_tokens"], result["total_output_tokens"]), (6, 10))
        (self.home / "p.jsonl").write_text('{"prompt": "a b", "output_len": 3}\n{oops\n')
        self.stepscope("bench", "--url", url, "--dataset-path", "p.jsonl", status=2, says=["line 2 of p.jsonl"])

    def test_flashrec_takes_a_beam_width_and_has_no_time_per_token(self):
        url = self.serve("flashrec")
        result = self.bench(url, *FIXED, "--beam-width", 50)
        self.assertEqual((result["total_input_tokens"], result["total_output_tokens"]), (8 * 40, 8 * 6 * 50))
        self.assertIsNone(result["mean_tpot_ms"])
        self.stepscope("bench", "--url", url, "--backend", "native", status=2, says=["no /generate route"])

    def test_broken_streams_count_as_failed(self):
        for fault, cause in (("cut-stream", "cut short"), ("stream-error", "KV cache is full")):
            result = self.bench(self.serve("sglang", "--fault", fault), *FIXED, says=["4 of 8 requests failed", cause])
            self.assertEqual((result["completed"], result["failed"], result["total_output_tokens"]), (4, 4, 24))
        result = self.bench(self.serve("vllm", "--fault", "always-cut"), *FIXED, status=3, says=["every request"])
        self.assertEqual((result["completed"], result["mean_ttft_ms"]), (0, None))

    def test_keys_are_sent_and_never_written(self):
        url = self.serve("sglang", "--api-key", "s3cret-key")
        self.stepscope("bench", "--url", url, status=3, says=["needs an API key"])
        self.stepscope("bench", "--url", url, "--api-key", "other", status=3, says=["rejected the API key"])
        self.environment["OPENAI_API_KEY"] = "s3cret-key"
        self.assertEqual(self.bench(url, *FIXED)["server_info"]["api_key"], "[redacted]")
        self.assertNotIn("s3cret", next(self.home.glob("sglang_*_8_40_6.jsonl")).read_text())

    def test_tls_is_verified(self):
        pem = self.home / "server.pem"
        make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test -addext"
        subprocess.run(
            [*make.split(), "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem], check=True, capture_output=True
        )
        url = self.serve("vllm", "--pem", pem).replace("http", "https")
        self.stepscope("bench", "--url", url, status=3, says=["--ca-file"])
        self.assertEqual(self.bench(url, *FIXED, "--ca-file", pem)["completed"], 8)

    def test_trace_export_stays_out_of_the_duration(self):
        url = self.serve("sglang", "--fault", "slow-stop")
        result = self.bench(url, *FIXED, "--profile", "--output-details", says=["Dump profiling traces to"])
        last_end = max(map(sum, zip(result["start_times"], result["latencies"], strict=True)))
        self.assertAlmostEqual(result["duration"], last_end, delta=0.9)
        self.assertEqual(sum("EXTEND" in step for step in steps_in(self.traces()[0])), 8)

    def test_nothing_listening_is_said_plainly(self):
        self.stepscope("bench", "--port", self.reserve_port(), "--ready-timeout", 0, status=3, says=["does not answer"])


if __name__ == "__main__":
    unittest.main()
