"""Triage names the causes that were planted on real engines, and the one in the sample's log."""

import json
import os
import subprocess
import tarfile
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STEPSCOPE = os.path.abspath(os.environ.get("STEPSCOPE", ROOT / "build/release/bin/stepscope"))

# The kind of the first finding, and a flag that its advice must name.
NAMED = {
    "sglang/long_prompts": ("long_prefill", "--chunked-prefill-size"),
    "sglang/stalled_decoding": ("long_prefill", "--chunked-prefill-size"),
    "sglang/request_limit": ("request_limit", "--max-running-requests"),
    "sglang/kv_capacity": ("kv_capacity", "--max-total-tokens"),
    "sglang/preemption": ("kv_capacity", "--max-total-tokens"),
    "vllm/long_prompts": ("long_prefill", "--max-num-batched-tokens"),
    "vllm/stalled_decoding": ("long_prefill", "--max-num-batched-tokens"),
    "vllm/request_limit": ("request_limit", "--max-num-seqs"),
    "vllm/kv_capacity": ("kv_capacity", "--num-gpu-blocks-override"),
    "vllm/preemption": ("kv_capacity", "--num-gpu-blocks-override"),
    "llama/stalled_decoding": ("long_prefill", "--batch-size"),
    "llama/request_limit": ("request_limit", "--parallel"),
}
# The evidence of these runs fits prompts that share nothing too, so each gets this note and no finding.
NOT_VISIBLE = {
    "sglang/evicted_prefixes": "eviction_not_visible",
    "sglang/hit_rate_collapse": "eviction_not_visible",
    "vllm/evicted_prefixes": "eviction_not_visible",
    "vllm/hit_rate_collapse": "eviction_not_visible",
}
HEALTHY = ["sglang/healthy", "vllm/healthy", "llama/healthy"]


class FolderTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.home = Path(folder.name)

    def stepscope(self, line, status=0):
        done = subprocess.run([STEPSCOPE, *line.split()], cwd=self.home, capture_output=True, text=True)
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stdout

    def triage(self, path):
        return json.loads(self.stepscope(f"triage {path} --format json"))


class Planted(FolderTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        with tarfile.open(ROOT / "tests/data/planted/runs.tar.xz") as runs:
            runs.extractall(cls.home)

    def test_every_run_is_judged(self):
        runs = [str(run.relative_to(self.home)) for run in self.home.glob("*/*")]
        self.assertCountEqual(runs, [*NAMED, *NOT_VISIBLE, *HEALTHY])

    def test_the_cause_is_the_first_finding(self):
        for run, (kind, flag) in NAMED.items():
            with self.subTest(run):
                findings = self.triage(run)["findings"]
                self.assertEqual([finding["kind"] for finding in findings][:1], [kind])
                self.assertIn(flag, findings[0]["action"])
                self.assertNotIn("replica", " ".join(finding["action"] for finding in findings))

    def test_a_cause_that_cannot_be_seen_is_a_note(self):
        for run, code in NOT_VISIBLE.items():
            with self.subTest(run):
                report = self.triage(run)
                self.assertEqual(report["findings"], [])
                self.assertIn(code, [note["code"] for note in report["notes"]])

    def test_a_healthy_run_has_no_finding(self):
        for run in HEALTHY:
            with self.subTest(run):
                self.assertEqual(self.triage(run)["findings"], [])


class SampleLog(FolderTest):
    def setUp(self):
        self.before = self._testMethodName
        self.stepscope(f"sample {self.before} --layers 1 --steps 2 --ranks 1")

    def test_it_is_healthy_until_more_users_fill_the_cache(self):
        report = self.triage(f"{self.before}/server.log")
        self.assertEqual(report["findings"][0]["kind"], "cache_eviction")
        healthy, crowded = report["servers"][0]["phases"]
        self.assertEqual((healthy["limit"], crowded["limit"]), (None, "cache_eviction"))
        self.assertAlmostEqual((healthy["end_ns"] - healthy["start_ns"]) / 60e9, 16, delta=2)

    def test_the_report_on_the_traces_leaves_it_out(self):
        with_log = self.triage(self.before)
        (self.home / self.before / "server.log").unlink()
        self.assertEqual(with_log, self.triage(self.before))

    def test_diff_finds_slower_steps_and_not_another_seed(self):
        for name, flags, status in ("same", "", 0), ("slower", "--slower 10", 1):
            self.stepscope(f"sample {name} --layers 1 --steps 2 --ranks 1 --seed 2 {flags}")
            self.stepscope(f"diff {self.before}/server.log {name}/server.log --fail-above 5", status)


if __name__ == "__main__":
    unittest.main()
