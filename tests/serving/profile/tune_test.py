"""`tune` against mock engines. Planted gains are several times over, so that no test rests on timing."""

import json
import signal
import unittest

from harness import EngineTest, wait_for

LOAD = "--num-prompts 4 --random-input-len 20 --random-output-len 6 --random-range-ratio 1".split()


class Tune(EngineTest):
    def setUp(self):
        super().setUp()
        self.problems = self.write_problems(9)
        self.port = self.reserve_port()

    def words(self, *flags, server=(), program="sglang"):
        self.line = [str(word) for word in self.command(program, "--step-ms", 25, *server, port=self.port)]
        ours = [*LOAD, "--data-path", self.problems, "--num-q", 4, "--output-dir", "search", "--format", "json"]
        return ["tune", *ours, *flags, "--", *self.line]

    def tune(self, *flags, server=(), program="sglang", says=()):
        result = json.loads(self.stepscope(*self.words(*flags, server=server, program=program), says=says))
        self.statuses = {trial["label"]: trial["status"] for trial in result.get("trials", [])}
        self.problems_of = {trial["label"]: trial["problem"] for trial in result.get("trials", [])}
        return result

    def test_the_winner_is_the_fastest_that_is_right_and_survives(self):
        tries = [
            "--fault dies",
            "--stream-interval 4",
            "--step-ms 0 --answers /dev/null",
            "--step-ms 0 --memory-tokens 50",
        ]
        flags = [word for each in tries for word in ("--try", each)]
        result = self.tune(
            *flags,
            "--vary",
            "step-ms=25,6",
            "--max-concurrency",
            4,
            "--no-profile",
            server=["--answers", self.problems],
        )
        self.assertEqual(result["verdict"], "improved")
        self.assertEqual(result["command"], [word if word != "25" else "6" for word in self.line])
        gain = result["gain"]
        self.assertTrue(0 < gain["low"] <= gain["estimate"] <= gain["high"])
        self.assertEqual(result["launches"], len(self.noted("pid")))
        self.assertEqual(result["launches"], sum(len(trial["launches"]) for trial in result["trials"]))
        self.assertEqual(result["trials"][0]["flags"], [])
        self.assertEqual(result["trials"][0]["accuracy"], 1)
        self.assertEqual(self.statuses["--step-ms 6 --fault dies"], "failed")
        self.assertIn("CUDA out of memory", self.problems_of["--step-ms 6 --fault dies"])
        self.assertEqual(self.statuses["--step-ms 6 --stream-interval 4"], "no_effect")
        self.assertEqual(self.statuses["--step-ms 0 --memory-tokens 50"], "failed")
        self.assertEqual(json.loads((self.home / "search/report.json").read_text()), result)
        self.assert_no_process_left()

    def test_a_faster_configuration_that_answers_worse_is_no_gain(self):
        result = self.tune("--try", "--step-ms 1 --answers /dev/null", server=["--answers", self.problems])
        self.assertEqual((result["verdict"], result["command"]), ("no_gain", self.line))
        self.assertEqual(list(self.statuses.values()), ["ok", "rejected_accuracy"])
        self.assertEqual(result["gain"], {"estimate": None, "low": None, "high": None})

    def test_dropping_requests_is_no_gain(self):
        result = self.tune("--try", "--step-ms 1 --fault stream-error", "--skip-accuracy")
        self.assertEqual(result["verdict"], "no_gain")
        self.assertIn("2 of 4 requests failed", result["trials"][1]["problem"])

    def test_it_undoes_a_limit_that_makes_requests_queue_and_shows_the_traces(self):
        result = self.tune("--max-concurrency", 4, "--skip-accuracy", server=["--max-running-requests", 1])
        self.assertEqual(result["verdict"], "improved")
        self.assertIn(result["command"][-1], ("4", "16"))
        self.assertEqual(result["trials"][1]["cause"], "request_limit")
        self.assertIn("request_limit", result["trials"][1]["reason"])
        self.assertTrue(result["trace_diff"]["stages"])

    def test_a_finding_about_the_requests_is_tried_first_and_its_prediction_survives_a_resume(self):
        flags = ("--max-concurrency", 8, "--skip-accuracy", "--no-profile", "--objective", "p99_ttft")
        words = self.words(*flags, server=["--max-running-requests", 1, "--enable-metrics"])
        words[words.index("--num-prompts") + 1] = 16
        result = json.loads(self.stepscope(*words))
        trial, row = result["trials"][1], result["predictions"][0]
        self.assertEqual((trial["source"], trial["cause"]), ("finding", "request_limit"))
        self.assertEqual((row["label"], row["field"], row["max_concurrency"]), (trial["label"], "p99_ttft_ns", 8))
        self.assertLess(row["at_best_ns"], row["before_ns"] / 2)
        self.assertLess(row["measured_ns"], row["before_ns"])
        self.assertAlmostEqual(trial["predicted_gain"], 1 - row["at_best_ns"] / row["before_ns"])
        self.assertIn("Predicted and measured", (self.home / "search/report.md").read_text())
        self.assertEqual(json.loads(self.stepscope(*words, says=["resuming"]))["predictions"], result["predictions"])

    def test_each_launch_has_new_text_of_the_same_lengths(self):
        self.tune("--try", "--step-ms 200 --fault dies", "--try", "--step-ms 60", "--skip-accuracy")
        prompts = [tuple(body["input_ids"]) for body in self.bodies("/generate")]
        self.assertEqual({len(prompt) for prompt in prompts}, {20})
        self.assertEqual(len(set(prompts)), len(prompts))

    def test_goodput_finds_the_load_too(self):
        words = self.words("--goodput", "e2el:60000", "--try", "--fault dies", "--skip-accuracy")
        words[words.index("--num-prompts") + 1] = 16
        result = json.loads(self.stepscope(*words))
        loads = [run["max_concurrency"] for run in result["trials"][0]["launches"][0]["runs"]]
        self.assertEqual(loads[:2], [4, 8])
        self.assertIn(result["load"]["max_concurrency"], loads)

    def test_it_resumes_with_no_launch_lost_and_stores_no_key(self):
        words = self.words("--vary", "step-ms=1", "--no-profile", server=["--api-key", "sk-very-secret-key"])
        program = self.start(*words)
        wait_for((self.home / "search/launches/003/launch.json").exists)
        program.send_signal(signal.SIGINT)
        self.finish(program, 130, says=["--output-dir"])
        self.assert_no_process_left()
        kept = {file: file.read_text() for file in self.home.glob("search/launches/*/launch.json")}
        result = json.loads(self.stepscope(*words, says=["resuming"]))
        self.assertEqual(result["verdict"], "improved")
        numbers = [launch["number"] for trial in result["trials"] for launch in trial["launches"]]
        self.assertLessEqual({1, 2, 3}, set(numbers))
        self.assertEqual({file: file.read_text() for file in kept}, kept)

        launches = len(self.noted("pid"))
        self.assertEqual(json.loads(self.stepscope(*words))["gain"], result["gain"])
        self.assertEqual(len(self.noted("pid")), launches + 1)  # The one that checks the engine.
        for file in filter(lambda path: path.is_file(), (self.home / "search").rglob("*")):
            self.assertNotIn("very-secret", file.read_text(), file)
        self.stepscope(*self.words("--vary", "step-ms=1"), status=2, says=["another command"])
        says = ["a search with no --request-rate, but you gave --request-rate 7."]
        self.stepscope(words[0], "--request-rate", 7, *words[1:], status=2, says=says)

    def test_a_hang_ends_with_the_budget(self):
        result = self.tune("--try", "--fault never-ready", "--budget", "4s", "--skip-accuracy")
        self.assertEqual((result["verdict"], result["command"]), ("inconclusive", self.line))
        self.assert_no_process_left()

    def test_a_candidate_that_is_never_ready_is_recorded(self):
        self.tune("--try", "--fault never-ready", "--try", "--step-ms 60", "--ready-timeout", 5, "--skip-accuracy")
        self.assertEqual(list(self.statuses.values()), ["ok", "failed", "ok"])

    def test_a_baseline_that_dies_ends_the_search(self):
        words = self.words("--vary", "step-ms=1", server=["--fault", "dies"])
        self.stepscope(*words, status=3, says=["the baseline failed", "CUDA out of memory"])

    def test_a_port_in_use_is_left_alone(self):
        url = self.serve("sglang")
        self.port = int(url.split(":")[-1])
        self.stepscope(*self.words("--vary", "step-ms=1"), status=3, says=["already in use"])
        self.assertIsNone(self.server.poll())

    def test_a_dry_run_launches_and_writes_nothing(self):
        plan = self.tune("--dry-run", "--vary", "tp=2", "--try", "OMP_NUM_THREADS=2 --x 'a b'", program="vllm")
        commands = [candidate["command"] for candidate in plan["candidates"]]
        self.assertEqual(commands, [[*self.line, "-tp", "2"], ["env", "OMP_NUM_THREADS=2", *self.line, "--x", "a b"]])
        self.assertNotIn("kv-cache-dtype", json.dumps(self.tune("--dry-run")))
        self.assertIn("kv-cache-dtype", json.dumps(self.tune("--dry-run", "--allow-lossy")))
        self.assertEqual(self.entries(), [])
        self.assertFalse((self.home / "search").exists())

    def test_refusals(self):
        for flags, message in [
            ("--vary step-ms -- sglang serve", "--vary max-num-seqs=64,256"),
            ("--try oops -- sglang serve", "flags or NAME=value"),
            ("--budget soon -- sglang serve", "not a duration"),
            ("--objective goodput -- sglang serve", "needs limits"),
            ("--objective speed -- sglang serve", "p99_tpot"),
            ("--try SGLANG_SIMULATE_ACC_LEN=3 -- sglang serve", "simulates"),
            ("--vary tp=2 -- sglang serve --tp 2", "already has"),
            ("-- ./serve --port 1", "--vary"),
            ("", "launch command"),
        ]:
            with self.subTest(flags):
                self.stepscope("tune", "--dry-run", *flags.split(), status=2, says=[message])
        self.stepscope("tune", "--dry-run", "--", "sh", "-c", "sglang serve", status=2, says=["sh -c"])


if __name__ == "__main__":
    unittest.main()
