"""A server's limit, from its console and metrics to /signals, /metrics, `top` and `history`."""

import json
import pathlib
import time
import unittest

from harness import Site, WrapperTest, get, until

LIMITS = (
    "[2026-01-01 00:00:00] max_total_num_tokens=9000, chunked_prefill_size=2048, max_prefill_tokens=16384, "
    "max_running_requests=4, context_len=8192, available_gpu_mem=9.00 GB"
)


class QueuedServer(Site):
    """Decodes four requests while sixteen wait, with its KV cache at 2%."""

    preemptions = 0

    def metrics(self):
        return f"""sglang:num_running_reqs 4
sglang:num_queue_reqs 16
sglang:token_usage 0.02
sglang:realtime_tokens_total{{mode="decode"}} {int(1000 * time.monotonic())}
sglang:num_retracted_requests_total {self.preemptions}
"""

    page = property(metrics, lambda *_: None)


class ServerLimitsTest(WrapperTest):
    def test_a_cause_has_one_name_everywhere_and_keeps_its_code(self):
        server = self.stack.enter_context(QueuedServer())
        wrapper = self.wrap(f"echo '{LIMITS}'; read line", "--metrics-port", server.port)

        def incident(code):
            return until(lambda: [each for each in wrapper.signals()["incidents"] if each["code"] == code])[0]

        limit = incident("request_limit")
        self.assertIn("the limit is 4", limit["evidence"])
        view = self.stepscope("top", "--url", wrapper.url, "--once").stdout
        self.assertIn("Raise --max-running-requests", view)
        self.assertNotIn("replica", view)
        server.preemptions = 1
        self.assertEqual(incident("kv_cache_preemption")["kind"], "kv_capacity")
        self.assertIn('stepscope_incidents_total{code="kv_cache_preemption"} 1', get(wrapper.url + "/metrics"))
        wrapper.communicate(b"\n")

        history = json.loads(self.stepscope("history", "--format", "json").stdout)
        names = [(each["code"], each["kind"]) for each in history["incidents"]]
        self.assertEqual(names, [("request_limit", "request_limit"), ("kv_cache_preemption", "kv_capacity")])
        self.assertIn("kv_capacity (kv_cache_preemption)", self.stepscope("history").stdout)
        # No stacks are taken for a limit that the vitals explain.
        evidence = json.loads(pathlib.Path(history["incidents"][0]["folder"], "evidence.json").read_text())
        self.assertEqual({(len(each["stacks"]), each["no_stacks"]) for each in evidence["processes"]}, {(0, None)})


if __name__ == "__main__":
    unittest.main()
