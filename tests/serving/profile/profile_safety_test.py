"""`stepscope profile` captures the right server, does not harm it, and weighs the load that it sent."""

import json
import stat
import sys
import unittest

from harness import EngineTest, wait_for

QUICK = ["--skip-accuracy", "--warmup-steps", 2, "--format", "json"]


class Safety(EngineTest):
    def test_another_program_that_takes_the_port_while_ours_loads_is_not_profiled(self):
        port = self.reserve_port()
        loading = [sys.executable, "-c", "import signal; open('launched', 'w'); signal.pause()"]
        program = self.start("profile", *QUICK, "--url", f"127.0.0.1:{port}", "--", *loading)
        wait_for((self.home / "launched").exists)
        self.serve("sglang", "--port", port)
        self.finish(program, 3, [f"port {port} is held by process {self.server.pid} "])
        self.assertEqual(self.bodies("/start_profile"), [])
        self.assertIsNone(self.server.poll())
        self.assertEqual(stat.S_IMODE((self.run_folder() / "server.log").stat().st_mode), 0o600)

    def test_a_running_server_that_a_capture_would_crash_is_refused(self):
        for value, status in ("true", 3), ("0", 0):
            self.environment["SGLANG_PROFILE_V2"] = value
            url = self.serve("sglang")
            del self.environment["SGLANG_PROFILE_V2"]
            self.stepscope("profile", *QUICK, "--url", url, status=status)
            self.assertEqual("runs with SGLANG_PROFILE_V2" in self.err, status == 3)
            self.assertEqual(bool(self.bodies("/start_profile") + self.bodies("/stop_profile")), status == 0)

    def test_a_load_that_runs_only_under_the_profiler_still_weighs_the_stages(self):
        load = "--random-input-len 300 --random-output-len 6 --random-range-ratio 1 --num-prompts 2".split()
        out = self.stepscope("profile", *QUICK, *load, "--profile-steps", 0, "--url", self.serve("sglang"))
        self.assertEqual(json.loads(out)["workload"], {"source": "profile", "input_tokens": 300, "output_tokens": 6})
        self.assertIsNone(json.loads((self.run_folder() / "unprofiled.json").read_text())["decode_step_ns"])

    def test_no_prompt_is_sent_twice_or_has_a_single_token(self):
        url = self.serve("sglang")
        for load in [], ["--num-prompts", 2, "--random-input-len", 64, "--random-output-len", 20]:
            for _ in range(2):
                self.stepscope("profile", *QUICK, *load, "--no-triage", "--url", url)
        prompts = [tuple(body["input_ids"][:16]) for body in self.bodies("/generate")]
        self.assertEqual(len(set(prompts)), len(prompts))
        self.assertEqual({len(prompt) for prompt in prompts}, {16})

    def test_each_probe_has_a_cache_salt_of_its_own(self):
        url = self.serve("sglang")
        for _ in range(2):
            self.stepscope("profile", *QUICK, "--probe-prompt", "Hello", "--no-triage", "--url", url)
        probes = [json.dumps(body) for body in self.bodies("/generate") if body.get("text") == "Hello"]
        self.assertEqual(len(set(probes)), 2)

    def test_the_servers_type_is_stored_where_only_its_command_gives_it(self):
        self.stepscope("profile", *QUICK, "--no-triage", "--", *self.command("vllm", "--dtype", "float32"))
        self.assertEqual(json.loads((self.run_folder() / "server_args.json").read_text())["dtype"], "float32")


if __name__ == "__main__":
    unittest.main()
