"""`bench` against a server that dies, freezes or loses requests, and the flags and tokens that it sends."""

import contextlib
import itertools
import json
import threading
import time
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import ROOT, EngineTest, wait_for

SHORT = "--random-input 8 --random-output 3"
TOKENS = "vllm:generation_tokens_total"


class Scripted(BaseHTTPRequestHandler):
    """Passes for vLLM. The server's `fate(number)` is the status of each request, or None to hang."""

    def log_message(self, *arguments):
        pass

    def answer(self, status, text):
        with contextlib.suppress(OSError):
            self.send_response(status)
            self.end_headers()
            self.wfile.write(text.encode())

    def do_GET(self):
        if self.path == "/metrics":
            return self.answer(200, f"# TYPE {TOKENS} counter\n{TOKENS} {self.server.tokens()}\n")
        self.answer(200, json.dumps({"data": [{"id": "tiny", "owned_by": "vllm"}]}))

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        status = self.server.fate(next(self.server.numbers))
        if status is None:
            return self.server.over.wait()
        reply = {"choices": [{"text": "a", "finish_reason": "length"}], "usage": {"completion_tokens": 1}}
        self.answer(status, f"data: {json.dumps(reply)}\n\n" if status == 200 else "broken")


class Faults(EngineTest):
    def scripted(self, fate, tokens=lambda: 0):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Scripted)
        server.fate, server.tokens, server.numbers, server.over = fate, tokens, itertools.count(), threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        for step in (server.server_close, server.shutdown, server.over.set):
            self.addCleanup(step)
        return f"http://127.0.0.1:{server.server_port}"

    def begin(self, url, flags):
        words = f"{SHORT} --warmup-requests 0 --output-file o.jsonl {flags}".split()
        return self.start("bench", "--url", url, *words)

    def last_run(self):
        run = json.loads((self.home / "o.jsonl").read_text().splitlines()[-1])
        return run["interrupted"], run["completed"], run["failed"]

    def test_a_server_that_dies_ends_the_sweep_and_gets_no_row(self):
        program = self.begin(self.serve("vllm"), "--num-prompts 100000 --max-concurrency 2,4")
        wait_for(lambda: len(self.bodies("/v1/completions")) > 8)
        self.server.kill()
        self.assertIn("cut short", self.finish(program, 3, says=["the server died"]))
        interrupted, completed, failed = self.last_run()
        self.assertTrue(interrupted and completed and failed)
        self.assertFalse((self.home / "bench_results.csv").exists())

    def test_a_dead_engine_behind_a_router_counts_as_dead(self):
        for pace in ("--num-prompts 6 --max-concurrency 1", "--num-prompts 100000 --request-rate 50"):
            url = self.scripted(lambda number: 200 if number < 4 else 502)
            self.finish(self.begin(url, pace), 3, says=["stopped serving", "502"])
            self.assertEqual(self.last_run()[:2], (True, 4))

    def test_a_live_server_fails_the_command_only_by_losing_most_requests(self):
        flags = "--num-prompts 8 --max-concurrency 1"
        self.finish(self.begin(self.scripted(lambda number: 503 if number == 7 else 200), flags), says=["1 of 8"])
        self.assertEqual(self.last_run(), (False, 7, 1))
        url = self.scripted(lambda number: 200 if number < 3 else 429)
        self.finish(self.begin(url, flags), 3, says=["5 of 8 requests failed at concurrency 1"])
        self.assertEqual(self.last_run(), (False, 3, 5))

    def test_a_frozen_server_is_given_up(self):
        url = self.scripted(lambda number: None)
        for flags, failed in (("--num-prompts 2", 2), ("--warmup-requests 1", 0)):
            self.finish(self.begin(url, f"--stall-timeout 0.5 {flags}"), 3, says=["nothing has arrived", "frozen"])
            self.assertEqual(self.last_run(), (True, 0, failed))

    def test_a_request_may_queue_behind_other_clients(self):
        scrapes = itertools.count()
        url = self.scripted(lambda number: time.sleep(5) or 200, tokens=lambda: next(scrapes))
        self.finish(self.begin(url, "--stall-timeout 4 --num-prompts 1"), says=["nothing has arrived"])
        self.assertEqual(self.last_run(), (False, 1, 0))


class WhatIsSent(EngineTest):
    def setUp(self):
        super().setUp()
        self.url = self.serve("vllm", "--step-ms", 0.1)

    def bench(self, flags, **expected):
        known = len(self.noted("body"))
        out = self.stepscope("bench", "--url", self.url, "--format", "json", *flags.split(), **expected)
        self.sent = self.noted("body")[known:]
        return json.loads(out or "{}")

    def prompts(self, flags):
        self.result = self.bench(f"{SHORT} --num-prompts 3 --max-concurrency 1 {flags}")
        return [tuple(body["prompt"]) for body in self.sent]

    def test_lengths_are_as_stated(self):
        for flags, ratio in (("", 1), ("--as-vllm", 0)):
            result = self.bench(f"--random-input-len 800 --random-output-len 5 --num-prompts 4 {flags}")
            self.assertEqual({(len(body["prompt"]), body["max_tokens"]) for body in self.sent}, {(800, 5)})
            self.assertEqual(result["random_range_ratio"], ratio)

    def test_tokens_are_new_unless_a_seed_is_given(self):
        first, one = self.prompts("--random-range-ratio 0.5"), self.result
        second, other = self.prompts("--random-range-ratio 0.5"), self.result
        self.assertEqual([*map(len, first)], [*map(len, second)])
        self.assertFalse(set(first) & set(second))
        self.assertNotEqual(one["invocation"], other["invocation"])
        self.assertEqual(self.prompts(f"--random-range-ratio 0.5 --token-seed {one['token_seed']}"), first)
        self.assertEqual(self.prompts("--seed 7"), self.prompts("--seed 7"))

    def test_a_files_prompts_get_a_new_cache_salt_for_each_run_and_round(self):
        flags = f"--dataset-path {ROOT}/tests/data/prompts/output_tokens_count.jsonl --num-prompts 4 --repeat 2"
        salts = []
        for _ in range(2):
            runs = self.bench(f"{flags} --warmup-requests 0")["runs"]
            self.assertEqual(runs[0]["invocation"], runs[1]["invocation"])
            self.assertEqual({body["prompt"] for body in self.sent}, {"Name a river.", "Count to five."})
            salts += [body["cache_salt"] for body in self.sent]
        self.assertEqual([salts.count(salt) for salt in salts], [2] * 16)

    def test_a_dated_trace_is_replayed(self):
        flags = f"--dataset-path {ROOT}/tests/data/prompts/dated_trace.csv --num-prompts 2 --output-details"
        result = self.bench(flags, says=["2 requests over 500 ms"])
        self.assertEqual((result["input_lens"], result["output_lens"]), ([300, 900], [40, 12]))

    def test_the_clients_spellings_are_taken(self):
        flags = (
            "--as_vllm --random-in 9 --random_output=2 --num-prompt 2 --trust_remote_code --custom-skip-chat-template"
        )
        result = self.bench(f"{flags} --rep 1.5 --extra_body.top_k 3 --extra-body.a.b_c=x --label --num_p")
        self.assertEqual((result["completed"], result["total_input_tokens"], result["tag"]), (2, 18, "--num_p"))
        self.assertEqual([self.sent[0][key] for key in ("repetition_penalty", "top_k", "a")], [1.5, 3, {"b_c": "x"}])
        for flags in ("--use-chat-template", "--as-vllm --endpoint-type openai-chat"):
            self.bench(f"{SHORT} --num-prompts 1 {flags}")
            self.assertIn("messages", self.sent[-1])
        self.bench("--dataset-", status=2, says=["ambiguous", "--dataset-name, --dataset-offset, --dataset-path"])

    def test_the_servers_command_line_is_left_alone(self):
        plan = self.stepscope("tune", "--dry", "--num_prompt", 4, "--", "vllm", "serve", "m", "--max_conc", 1)
        self.assertIn("--max_conc 1", plan)


if __name__ == "__main__":
    unittest.main()
