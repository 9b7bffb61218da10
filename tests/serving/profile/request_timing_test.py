"""The engines' own timing of each request, from the flags that we add to `bench`'s result."""

import csv
import json
import unittest

from harness import EngineTest


class RequestTiming(EngineTest):
    def scheduled_times(self, program, *flags):
        load = ("--random-input", 40, "--random-output", 4, "--num-prompts", 3)
        self.stepscope("bench", "--url", self.serve(program, *flags), *load, "--output-file", "o.jsonl")
        result = json.loads((self.home / "o.jsonl").read_text().splitlines()[-1])
        return [row["scheduled_us"] for row in csv.DictReader(result["request_table"]["csv"])]

    def test_the_result_has_the_timing_only_if_the_engine_gives_it(self):
        switches = {
            "sglang": "--enable-metrics",
            "vllm": "--enable-per-request-metrics",
            "trtllm-serve": "--return-perf-metrics",
        }
        for program, switch in switches.items():
            with self.subTest(program):
                self.assertEqual([time.isdigit() for time in self.scheduled_times(program, switch)], [True] * 3)
                self.assertEqual(self.scheduled_times(program), [""] * 3)

    def launched(self, *flags, **expected):
        self.stepscope("profile", "--skip-accuracy", "--", *self.command("vllm", *flags), **expected)
        self.assert_no_process_left()
        return [word for word in self.manifest()["server"]["command_as_launched"] if word.startswith("--enable-")]

    def test_profile_turns_it_on(self):
        self.assertEqual(self.launched(), ["--enable-per-request-metrics", "--enable-prompt-tokens-details"])

    def test_a_release_that_refuses_our_flag_is_launched_without_it(self):
        flags = self.launched("--fault", "no-timing-flag", says=["refuses --enable-per-request-metrics"])
        self.assertEqual(flags, ["--enable-prompt-tokens-details"])
        self.assertNotIn("unrecognized", (self.run_folder() / "server.log").read_text())

    def test_another_failure_is_not_tried_again(self):
        self.launched("--fault", "dies", status=3, says=["CUDA out of memory"])
        self.assertEqual(len(self.noted("pid")), 1)


if __name__ == "__main__":
    unittest.main()
