"""diff of server logs: the forms of its input, and its gate on real logs."""

import itertools
import json
import os
import unittest
from pathlib import Path

from files_test import FilesTest

DATA = Path(os.environ.get("STEPSCOPE_DATA", Path(__file__).parents[3] / "shared/data")).resolve()
MORE = Path(os.environ.get("STEPSCOPE_MORE_TRACES", "/nonexistent")).resolve()


def decode_log(step_ms, settings=""):
    lines = [f"[2027-01-02 10:00:00] server_args=ServerArgs(model_path='m', port={step_ms}, tp_size=1{settings})"]
    for second in range(1, 40):
        lines.append(
            f"[2027-01-02 10:00:{second:02}] Decode batch, #running-req: 8, #token: {80_000 + 320 * second}, "
            f"token usage: 0.10, cuda graph: True, gen throughput (token/s): {8000 / step_ms:.2f}, #queue-req: 0"
        )
    return "\n".join(lines) + "\n"


class LogDiff(FilesTest):
    def diff(self, arguments):
        return json.loads(self.shell(f"$S diff --format json {arguments}"))

    def test_files_pipes_folders_and_repeats(self):
        (self.home / "a.log").write_text(decode_log(25))
        (self.home / "new").mkdir()
        (self.home / "new/b.log").write_text(decode_log(30, ", page_size=64"))
        for arguments in "a.log new/b.log", "a.log new", "- new <a.log", "<(gzip <a.log) new":
            (server,) = self.diff(arguments)["servers"]
            (row,) = server["decode"]
            self.assertEqual((row["batch"], row["verdict"], round(row["change"], 3)), (8, "slower", 0.2), arguments)
            self.assertEqual([change["key"] for change in server["server_args"]], ["page_size"])
        self.assertEqual(self.diff("a.log new --before a.log")["before"]["runs"], 2)
        self.assertIn("20.0% slower at batch 8", self.shell("$S diff a.log new --fail-above 5", status=1))
        self.assertIn("Decode steps are 16.7% faster at batch 8.", self.shell("$S diff new a.log --fail-above 5"))

    def test_other_kinds_of_input(self):
        (self.home / "result.json").write_text('{"completed": 4, "output_throughput": 10.0, "median_ttft_ms": 1}')
        for other, kind in ("run", "traces"), (self.traces[0], "traces"), ("result.json", "benchmark results"):
            for pair in f"run/server.log {other}", f"{other} run/server.log":
                self.assertIn(f"{other} holds {kind}", self.shell(f"$S diff {pair}", status=2))
        self.assertIn("missing.log", self.shell("$S diff run/server.log missing.log", status=2))
        (self.home / "run/server.log").write_text(decode_log(25))
        self.assertNotIn("servers", self.diff("run run"))

    @unittest.skipUnless((MORE / "sglang_steady").is_dir(), "needs the production logs in $STEPSCOPE_MORE_TRACES")
    def test_real_nights_of_sglang(self):
        first, second, slow = (MORE / f"sglang_{name}/server.log" for name in ("steady", "steady_next", "slows_down"))
        for before, after in (first, second), (second, first):
            rows = self.diff(f"{before} {after} --fail-above 2")["servers"][0]["decode"]
            self.assertLessEqual({1, 4, 16, 64, 128}, {r["batch"] for r in rows if r["verdict"] == "within_noise"})
        self.assertRegex(self.shell(f"$S diff {first} {slow} --fail-above 5", status=1), r"1, 4, 16, .*64, .*128")

    @unittest.skipUnless((DATA / "logs").is_dir(), f"needs the public logs in {DATA}")
    def test_another_load_on_one_vllm_server_is_no_regression(self):
        logs = [DATA / f"logs/vllm_{name}/server.log.gz" for name in ("24_users", "24_users_offload", "64_users")]
        for before, after in itertools.permutations(logs, 2):
            (server,) = self.diff(f"{before} {after}")["servers"]
            self.assertNotIn("slower", server["summary"])
