"""Triage of server logs through the program: the known answers of real logs, and what must never reach a report."""

import calendar
import functools
import json
import os
import subprocess
import unittest
from pathlib import Path

from files_test import STEPSCOPE

DATA = Path(os.environ.get("STEPSCOPE_DATA", Path(__file__).parents[3] / "shared/data")).resolve()
MORE = Path(os.environ.get("STEPSCOPE_MORE_TRACES", "/nonexistent"))
needs_data = unittest.skipUnless(
    DATA.is_dir() or os.environ.get("STEPSCOPE_REQUIRE_DATA"), f"needs the public data in {DATA}; set STEPSCOPE_DATA"
)
needs_more = unittest.skipUnless(
    (MORE / "sglang_steady").is_dir(), "needs the logs of more-traces.tsv; set STEPSCOPE_MORE_TRACES"
)


def triage(path, output_format="json", *flags, text=None):
    command = [STEPSCOPE, "triage", path, "--format", output_format, *flags]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


@functools.cache
def report_of(path):
    return json.loads(triage(path).stdout)


def kinds_of(report):
    return [finding["kind"] for finding in report["findings"]]


@needs_data
class PublicLogs(unittest.TestCase):
    def report(self, name):
        return report_of(DATA / "logs" / name / "server.log.gz")

    def test_output_tokens_are_within_2_per_cent_of_the_servers_counter(self):
        counters = {"4_users": 379_061, "16_users": 715_883, "24_users_offload": 837_974, "64_users": 449_205}
        for name, counter in counters.items():
            with self.subTest(name):
                (server,) = self.report(f"vllm_{name}")["servers"]
                self.assertAlmostEqual(server["output_tokens"] / counter, 1, delta=0.02)
                self.assertEqual(server["limits"]["kv_tokens"], 1_901_888)

    def test_the_hit_rate_is_the_servers(self):
        (server,) = self.report("vllm_4_users")["servers"]
        self.assertAlmostEqual(server["totals"]["hit_rate"], 0.93, delta=0.01)

    def test_healthy_runs_have_no_finding(self):
        for name in ("vllm_4_users", "vllm_16_users", "sglang_speculative"):
            with self.subTest(name):
                self.assertEqual(kinds_of(self.report(name)), [])
        self.assertEqual(kinds_of(report_of(DATA / "server/vllm_healthy.log.gz")), [])

    def test_evicted_prefixes_come_before_the_later_silence(self):
        kinds = kinds_of(self.report("vllm_24_users"))
        self.assertEqual(kinds[0], "cache_eviction")
        self.assertIn("stalled", kinds)

    def test_offloading_is_advised_only_where_it_is_off(self):
        self.assertIn("offload", self.report("vllm_24_users")["findings"][0]["action"])
        fixed = self.report("vllm_24_users_offload")
        self.assertNotIn("cache_eviction", kinds_of(fixed))
        self.assertNotIn("--kv-offloading", " ".join(finding["action"] for finding in fixed["findings"]))

    def test_a_cache_that_holds_a_third_of_the_users(self):
        self.assertEqual(kinds_of(self.report("vllm_64_users"))[0], "kv_capacity")

    def test_a_crashs_root_cause_comes_first(self):
        for name, cause in (("cuda_launch_failure", "unspecified launch failure"), ("rpc_timeout", "timed out")):
            with self.subTest(name):
                first = report_of(DATA / f"server/vllm_{name}.log.gz")["findings"][0]
                self.assertEqual(first["kind"], "crash")
                self.assertIn(cause, first["evidence"])


@needs_more
class ProductionLogs(unittest.TestCase):
    def report(self, name):
        return report_of(MORE / name / "server.log")

    def test_steps_are_within_2_per_cent_of_the_clients_median_itl(self):
        steady = {1: 20.50, 4: 20.67, 16: 26.17, 64: 42.76, 128: 51.85}
        for name, clients in (("sglang_steady", steady), ("sglang_dp_attention", {2: 49.8})):
            (server,) = self.report(name)["servers"]
            steps = {row["batch"]: row["step_ns"] / 1e6 for row in server["decode"]}
            for batch, itl in clients.items():
                with self.subTest(name, batch=batch):
                    self.assertAlmostEqual(steps[batch] / itl, 1, delta=0.02)

    def test_steady_runs_have_no_finding(self):
        for name in ("sglang_steady", "sglang_steady_next"):
            with self.subTest(name):
                self.assertEqual(kinds_of(self.report(name)), [])

    def test_a_slowdown_comes_first_with_the_logs_own_time(self):
        report = self.report("sglang_slows_down")
        self.assertEqual(kinds_of(report)[0], "slowdown")
        for minute, limit in (((15, 52), "slowdown"), ((16, 30), None)):
            time = calendar.timegm((2025, 12, 8, *minute, 0)) * 10**9
            phases = [phase for phase in report["servers"][0]["phases"] if phase["start_ns"] <= time < phase["end_ns"]]
            self.assertEqual([phase["limit"] for phase in phases], [limit])

    def test_a_decode_worker_without_graphs(self):
        report = report_of(MORE / "sglang_pd")
        roles = {server["name"]: server["role"] for server in report["servers"]}
        first = report["findings"][0]
        self.assertEqual((first["kind"], roles[first["server"]]), ("graphs_missed", "decode"))


KEY, PROMPT = "sk-0123456789abcdefKEY", "my diagnosis is private"
SGLANG = f"""\
+ HF_TOKEN={KEY} python -m sglang.launch_server --model-path org/model --api-key {KEY}
[2026-01-02 03:00:00] server_args=ServerArgs(model_path='https://user:{KEY}@models.example/m', tp_size=1, api_key='{KEY}', admin_api_key='{KEY}', max_running_requests=8)
[2026-01-02 03:00:30] The server is fired up and ready to roll!
[2026-01-02 03:01:00] Receive: obj=GenerateReqInput(text='{PROMPT}', rid='a1')
[2026-01-02 03:01:01] Decode batch, #running-req: 1, #token: 90, token usage: 0.01, cuda graph: True, gen throughput (token/s): 40.00, #queue-req: 0
[2026-01-02 03:01:02] Finish: obj=GenerateReqInput(text='RuntimeError: CUDA error: {PROMPT}'), out={{'text': '{PROMPT}'}}
[2026-01-02 03:01:03] Scheduler hit an exception: Traceback (most recent call last):
  File "/sglang/srt/managers/scheduler.py", line 10, in run_batch
    connect(api_key="{KEY}")
RuntimeError: the batch failed for Req(rid='a1', prompt='{PROMPT}') with Authorization: Bearer {KEY}
[2026-01-02 03:01:03] Received sigquit from a child process. It usually means the child failed.
"""  # noqa: E501
VLLM = f"""\
(APIServer pid=1) INFO 01-02 03:00:00 [utils.py:1] non-default args: {{'model': 'org/model', 'api_key': ['{KEY}'], 'hf_token': '{KEY}', 'chat_template': '{PROMPT}', 'kv_transfer_config': KVTransferConfig(kv_connector='Store', kv_connector_extra_config={{'password': '{KEY}'}})}}
(APIServer pid=1) INFO 01-02 03:01:00 [logger.py:2] Received request cmpl-1: prompt: '{PROMPT}', params: SamplingParams(n=1)
(APIServer pid=1) INFO 01-02 03:01:10 [loggers.py:3] Engine 000: Avg prompt throughput: 1.0 tokens/s, Avg generation throughput: 40.0 tokens/s, Running: 1 reqs, Waiting: 0 reqs, GPU KV cache usage: 1.0%, Prefix cache hit rate: 0.0%
(EngineCore pid=2) ERROR 01-02 03:01:12 [dump_input.py:4] Dumping scheduler output for model execution: SchedulerOutput(prompt='{PROMPT}')
(EngineCore pid=2) ERROR 01-02 03:01:12 [core.py:5] EngineCore encountered a fatal error.
(EngineCore pid=2) ERROR 01-02 03:01:12 [core.py:5] Traceback (most recent call last):
(EngineCore pid=2) ERROR 01-02 03:01:12 [core.py:5]   File "/vllm/v1/engine/core.py", line 10, in step
(EngineCore pid=2) ERROR 01-02 03:01:12 [core.py:5] RuntimeError: the batch failed for Request(prompt="{PROMPT}", token={KEY})
"""  # noqa: E501


class Privacy(unittest.TestCase):
    def test_no_key_or_prompt_reaches_a_report(self):
        for engine, log in (("sglang", SGLANG), ("vllm", VLLM)):
            for output_format in ("text", "markdown", "json", "html"):
                with self.subTest(engine, format=output_format):
                    done = triage("-", output_format, "--min-share", "0", text=log)
                    shown = " ".join((done.stdout + done.stderr).split())
                    self.assertTrue("the batch failed" in shown, "the crash is not reported")
                    for secret in ("0123456789abcdef", "is private"):
                        self.assertEqual(shown.find(secret), -1, shown[shown.find(secret) - 200 :][:300])


if __name__ == "__main__":
    unittest.main()
