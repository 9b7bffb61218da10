"""`stepscope run` around a real SGLang: under load, profiled, and through a crash."""

import json
import os
import signal
import subprocess
import sys
import time
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "monitor"))
import harness

harness.PATIENCE = 600  # An engine takes its time to start on two cores.


def total(signals, name):
    return sum(stats["total"] for stats in harness.stats(signals, name))


def descendants(pid):
    return [each for child in harness.children(pid) for each in (child, *descendants(child))]


class WrappedSglang(harness.WrapperTest):
    def setUp(self):
        super().setUp()
        line = subprocess.run([harness.ROOT / "tests/live/launch-line", "sglang"], check=True, stdout=subprocess.PIPE)
        words = line.stdout.decode().splitlines()
        self.url = f"http://127.0.0.1:{words[-1]}"
        self.state = self.folder / "state.json"
        self.console = self.folder / "console.log"
        log = self.stack.enter_context(self.console.open("w"))
        flags = ["--state-file", self.state, "--allow-profile"]
        wrapper = harness.Wrapper(self.folder, words, flags, port=harness.free_port(), stdout=log, stderr=log)
        self.wrapper = self.stack.enter_context(wrapper)

    def await_signals(self, ready):
        def probe():
            self.assertIsNone(self.wrapper.poll(), self.console.read_text())
            time.sleep(0.5)
            return ready(signals := self.wrapper.signals()) and signals

        return harness.until(probe)

    def report(self, command, *flags):
        done = self.stepscope(command, "--url", self.url, "--format", "json", *flags)
        self.assertEqual(done.returncode, 0, done.stderr)
        return json.loads(done.stdout)

    def test_load_and_crash(self):
        before = self.await_signals(
            lambda signals: signals["engine"]["state"] == "up" and total(signals, "sglang:generation_tokens_total")
        )
        self.assertEqual(before["engine"]["id"], "sglang")

        load = "--num-prompts 8 --random-input 32 --random-output 8 --random-range-ratio 1 --warmup-requests 0".split()
        bench = self.report("bench", *load, "--max-concurrency", 4, "--output-file", self.folder / "bench.jsonl")
        for name, field in (("generation", "total_output_tokens"), ("prompt", "total_input_tokens")):
            name = f"sglang:{name}_tokens_total"
            expected = total(before, name) + bench[field]
            after = self.await_signals(lambda signals: total(signals, name) >= expected)  # noqa: B023
            self.assertEqual(total(after, name), expected)
        self.assertEqual([error["message"] for error in after["errors"] if error["level"] != "warning"], [])
        self.assertEqual(after["findings"], [])

        capture = "--skip-accuracy --profile-workload decode --warmup-steps 2 --num-steps 3 --no-with-stack".split()
        report = self.report("profile", *capture, "--output-dir", self.folder / "profiles")
        self.assertEqual([(stage["stage"], stage["steps"]) for stage in report["traces"][0]["stages"]], [("decode", 3)])
        after = self.await_signals(lambda signals: total(signals, name) > expected)

        titles = {pid: Path(f"/proc/{pid}/cmdline").read_text() for pid in descendants(self.wrapper.pid)}
        (scheduler,) = (pid for pid, title in titles.items() if title.startswith("sglang::scheduler"))
        os.kill(scheduler, signal.SIGKILL)
        self.assertNotEqual(self.wrapper.wait(harness.PATIENCE), 0)
        last = json.loads(self.state.read_text())
        self.assertEqual(last["engine"]["state"], "exited")
        self.assertIn("engine_error", [finding["code"] for finding in last["findings"]])
        self.assertIn("exit code -9", last["errors"][0]["message"])
        self.assertIn("dmesg", last["errors"][0]["advice"])
        self.assertGreaterEqual(total(last, name), total(after, name))
        self.assertIn("Likely cause: Subprocess scheduler_0", self.console.read_text())


if __name__ == "__main__":
    unittest.main()
