"""`stepscope profile` when something goes wrong: a clear message, the right status, and nothing left behind."""

import signal
import unittest

from harness import EngineTest, is_running, steps_in, wait_for

QUICK = ("profile", "--skip-accuracy", "--warmup-steps", 1)


class Faults(EngineTest):
    def launch(self, program, fault, *flags, status=3, says=()):
        command = self.command(program, "--fault", fault, "--tp_size" if "trt" in program else "--tp", 2)
        out = self.stepscope(*QUICK, *flags, "--", *command, status=status, says=says)
        self.assert_no_process_left()
        return out

    def test_death_at_start_shows_the_root_cause(self):
        self.launch("sglang", "dies", says=["exited with status 1", "CUDA out of memory"])
        self.assertEqual(self.manifest()["status"], "failed")

    def test_a_crash_in_mid_capture_keeps_the_earlier_capture(self):
        self.launch("sglang", "crash", says=["root cause", "CUDA out of memory", "2 whole traces"])
        self.assertEqual(len(self.traces("prefill")), 2)

    def test_a_crash_of_a_running_server_is_reported(self):
        self.stepscope(*QUICK, "--url", self.serve("sglang", "--fault", "crash"), status=3, says=["during the capture"])

    def test_a_gateway_that_is_alive_is_not_ready(self):
        self.launch("tokenspeed", "never-ready", "--ready-timeout", 1, says=["--ready-timeout"])
        self.assertEqual(self.bodies("/generate"), [])

    def test_a_stop_that_hangs_keeps_what_was_written(self):
        self.launch("vllm", "stop-hangs", "--stop-timeout", 2, says=["/stop_profile gave no answer"])
        self.assertEqual(len(self.traces("prefill")), 2)

    def test_late_and_growing_files_are_waited_for(self):
        for program, fault in (("sglang", "late-rank"), ("sglang", "growing"), ("trtllm-serve", "growing")):
            self.setUp()
            self.launch(program, fault, "--profile-workload", "decode", status=0)
            self.assertEqual([len(steps_in(trace)) for trace in self.traces("decode")], [5, 5])

    def test_a_missing_rank_is_named_and_the_rest_are_reported(self):
        out = self.launch("sglang", "missing-rank", "--trace-timeout", 0.3, says=["no trace from rank 1 (TP-1)"])
        self.assertIn("decode_gemm_kernel", out)
        self.assertEqual(self.manifest()["status"], "incomplete")

    def test_a_file_that_never_ends_is_named(self):
        self.launch("sglang", "cut-file", "--trace-timeout", 0.3, says=["TP-1.trace.json.gz is incomplete"])

    def test_a_stream_cut_short_stops_the_profiler(self):
        url = self.serve("sglang", "--fault", "always-cut")
        self.stepscope(*QUICK, "--url", url, status=3, says=["cut short"])
        self.assertFalse(self.is_armed(url))

    def test_a_refused_start_leaves_the_other_capture_alone(self):
        for program, refusal in (
            ("sglang", "HTTP 500"),
            ("trtllm-serve", "HTTP 409"),
            ("tokenspeed", "HTTP 206"),
            ("flashrec", "HTTP 400"),
        ):
            url = self.serve(program)
            other = self.start(*QUICK, "--url", url, "--profile-workload", "none", "--until-enter")
            wait_for(lambda url=url: self.is_armed(url))
            self.stepscope(*QUICK, "--url", url, status=3, says=["did not start its profiler", refusal])
            self.assertTrue(self.is_armed(url))
            other.kill()
            wait_for(lambda url=url: not self.is_armed(url))

    def test_vllm_without_its_profiler_is_told_what_to_add(self):
        self.stepscope(*QUICK, "--url", self.serve("vllm"), status=3, says=["--profiler-config"])

    def test_a_build_without_the_routes_is_sent_no_load(self):
        url = self.serve("trtllm-serve", "--fault", "no-profiler")
        self.stepscope(*QUICK, "--url", url, status=3, says=["TLLM_PROFILE_START_STOP"])
        self.assertEqual(self.noted("path"), [])

    def test_a_wrong_key(self):
        url = self.serve("sglang", "--api-key", "user-key", "--admin-api-key", "admin-key")
        self.stepscope(*QUICK, "--url", url, "--api-key", "wrong-key", status=3, says=["rejected the API key"])
        self.stepscope(*QUICK, "--url", url, "--api-key", "user-key", status=3, says=["--admin-api-key"])

    def test_a_disk_without_room_is_found_before_the_launch(self):
        self.stepscope(*QUICK, "--", *self.command("sglang", "--tp", 10**9), status=3, says=["100 MB each"])
        self.assertEqual(self.noted("pid"), [])

    def test_a_taken_port_is_refused(self):
        port = self.serve("vllm").split(":")[-1]
        self.stepscope(*QUICK, "--", *self.command("sglang", port=port), status=3, says=["already in use"])
        self.assertIsNone(self.server.poll())

    def test_bad_usage(self):
        port = self.reserve_port()
        self.stepscope("profile", status=2, says=["name a server"])
        self.stepscope(*QUICK, "--", "./serve.sh", status=2, says=["--url"])
        self.stepscope(*QUICK, "--", "./absent", "--port", port, status=2, says=["cannot run ./absent"])
        self.stepscope(*QUICK, "--port", port, "--profile-by-stage", "--duration", 1, status=2, says=["counts steps"])
        self.stepscope(*QUICK, "--port", port, "--path-map", "x", status=2, says=["malformed"])

    def test_our_server_goes_however_we_end(self):
        for ending, status in ((signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)):
            self.setUp()
            flags = ("--shutdown-timeout", 0.1, "--profile-workload", "none", "--until-enter")
            program = self.start(*QUICK, *flags, "--", *self.command("sglang", "--fault", "stubborn"))
            wait_for(lambda: self.bodies("/start_profile"))
            program.send_signal(ending)
            program.wait()
            self.finish(program, status)
            if ending == signal.SIGKILL:
                wait_for(lambda: not any(map(is_running, self.noted("pid"))))
            self.assertEqual(len(self.noted("pid")), 2)
            self.assert_no_process_left()

    def test_their_profiler_is_disarmed_however_we_end(self):
        url = self.serve("sglang")
        # By stage and without traffic, the capture has not begun, and a stop alone would leave it armed.
        for ending in (signal.SIGINT, signal.SIGKILL):
            for flags in ((), ("--profile-by-stage",)):
                program = self.start(*QUICK, "--url", url, "--profile-workload", "none", *flags)
                wait_for(lambda: self.is_armed(url))
                program.send_signal(ending)
                self.finish(program, 130 if ending == signal.SIGINT else -9)
                wait_for(lambda: not self.is_armed(url))
        self.assertIsNone(self.server.poll())


if __name__ == "__main__":
    unittest.main()
