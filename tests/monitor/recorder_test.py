"""Incidents, their evidence and the history, through the program."""

import json
import os
import signal
import sys
import time
import unittest
import urllib.error
from pathlib import Path

from harness import WrapperTest, children, get, until

KEY = "sk-a-very-secret-key"
ENGINE = """
import subprocess, sys, time
ranks = [subprocess.Popen([f"sglang::scheduler_TP{rank}", "600"], executable="sleep") for rank in (0, 1)]
print("the key is", sys.argv[2], "\\nReceive: obj=GenerateReqInput(text='my di" "ary')\\n<b>last words</b>", flush=True)
print(ranks[1].pid, file=sys.stderr, flush=True)
time.sleep(600)
"""


def scrape(running, tokens):
    return f'sglang:num_running_reqs {running}\nsglang:realtime_tokens_total{{mode="decode"}} {tokens}\n'


class Recorder(WrapperTest):
    def start(self, *flags, **options):
        self.engine = self.site(scrape(0, 5))
        command = [sys.executable, "-c", ENGINE, "--api-key", KEY]
        self.wrapper = self.wrap(
            command, "--metrics-port", self.engine.port, "--stall-after", "500ms", *flags, **options
        )
        self.rank = int(next(line for line in self.wrapper.stderr if not line.startswith(b"stepscope:")))
        self.wrapper.await_signals(lambda signals: sum(each["kind"] == "process" for each in signals["resources"]) == 3)

    def await_a_row_of_vitals(self):
        self.wrapper.await_signals(lambda signals: signals["engine"]["running"] is not None)
        time.sleep(1)  # The history takes a row a second, and its first may be older than the first scrape.

    def stall(self, ready=lambda incident: incident["folder"]):
        self.engine.page = scrape(4, 5)
        return self.wrapper.await_signals(lambda signals: any(map(ready, signals["incidents"])))["incidents"][-1]

    def status(self, path):
        try:
            get(self.wrapper.url + path)
        except urllib.error.HTTPError as refusal:
            return refusal.code
        return 200

    def history(self, *arguments):
        done = self.stepscope("history", *arguments)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def test_a_stall_names_its_rank_and_stays_after_it_ends(self):
        collector = self.site()
        self.start("--otlp-endpoint", collector.url, "--otlp-interval", "100ms")
        self.assertEqual(self.status("/ready"), 200)
        self.await_a_row_of_vitals()
        os.kill(self.rank, signal.SIGSTOP)
        incident = self.stall()
        self.assertEqual((incident["code"], incident["end_ns"]), ("stalled", None))
        self.assertIn(f"Rank 1 (sglang::scheduler_TP1, pid {self.rank}) is stopped", incident["evidence"])
        self.assertEqual((self.status("/ready"), self.status("/health")), (503, 200))

        folder = Path(incident["folder"])
        self.assertEqual(folder.stat().st_mode & 0o777, 0o700)
        self.assertIn("last words", (folder / "console.log").read_text())
        self.assertIn("sglang:num_running_reqs 4", (folder / "metrics.txt").read_text())
        self.assertIn("running", [each["name"] for each in json.loads((folder / "vitals.json").read_text())["series"]])

        self.engine.page = scrape(0, 6)
        signals = self.wrapper.await_signals(lambda signals: signals["incidents"][0]["end_ns"])
        self.assertEqual((signals["findings"], self.status("/ready")), ([], 200))
        self.assertIn("is stopped", " ".join(self.stepscope("top", "--once", "--url", self.wrapper.url).stdout.split()))
        self.assertIn('stepscope_incidents_total{code="stalled"} 1', get(self.wrapper.url + "/metrics"))
        until(lambda: any(b"stepscope.incident.end" in request[2] for request in collector.requests))
        until(lambda: json.loads(self.history("--format", "json"))["incidents"][0]["end_ns"])
        for file in filter(Path.is_file, (self.folder / "stepscope").rglob("*")):
            self.assertNotRegex(file.read_bytes(), b"very-secret|diary", file)

    def test_it_can_be_read_after_every_process_is_killed(self):
        self.start("--history-dir", self.folder / "kept")
        self.await_a_row_of_vitals()
        incident = self.stall()
        until(lambda: incident["folder"] in self.stepscope("history", self.folder / "kept").stdout)
        for pid in children(self.wrapper.pid):
            os.kill(pid, signal.SIGKILL)
        os.killpg(self.wrapper.pid, signal.SIGKILL)
        history = json.loads(self.history(self.folder / "kept", "--format", "json", "--from", "1h"))
        self.assertEqual(history["incidents"][0]["start_ns"], incident["start_ns"])
        self.assertIn("running", [each["name"] for each in history["series"]])
        self.assertIn("Nothing was recorded", self.history(self.folder / "kept", "--to", "1h"))
        self.assertNotIn("<b>last", self.history(self.folder / "kept", "--format", "html"))
        self.assertIn("last words", self.history(self.folder / "kept", "--format", "html"))

    def test_without_py_spy_or_its_rights_it_says_so(self):
        tools = self.folder / "tools"
        tools.mkdir()
        (tools / "sleep").symlink_to("/bin/sleep")
        self.start("--no-history", env={"PATH": str(tools)})
        self.assertIsNone(self.stall(lambda each: "py-spy is not installed" in each["evidence"])["folder"])
        (tools / "py-spy").write_text("#!/bin/sh\necho 'Permission Denied: Try running again'; exit 1\n")
        (tools / "py-spy").chmod(0o755)
        self.engine.page = scrape(0, 5)
        self.wrapper.await_signals(lambda signals: not signals["findings"])
        self.stall(lambda each: "CAP_SYS_PTRACE" in each["evidence"])
        self.assertFalse((self.folder / "stepscope").exists())

    def test_a_disk_that_takes_nothing_costs_only_the_history(self):
        (self.folder / "file").touch()
        self.start("--history-dir", self.folder / "file/history")
        self.stall(lambda each: "could not be saved" in each["evidence"])
        (source,) = (each for each in self.wrapper.signals()["sources"] if each["name"] == "history")
        self.assertEqual(source["state"], "missing")
        self.assertIsNone(self.wrapper.poll())

    def test_a_crash_is_an_incident_with_its_last_lines(self):
        run = self.wrap("echo 'RuntimeError: CUDA error: an illegal memory access' >&2; exit 3")
        self.assertEqual(run.wait(), 3)
        history = json.loads(self.history("--format", "json"))
        self.assertEqual(history["runs"][0]["exit"], "exited with status 3")
        self.assertIn("illegal memory", Path(history["incidents"][0]["folder"], "console.log").read_text())

    def test_request_text_and_keys_take_no_way_out(self):
        collector = self.site()
        log = self.folder / "engine.txt"
        log.write_text(
            "ERROR:root:RuntimeError: CUDA error: bad messages=[{'content': 'my diary'}]\n"
            "  Input should be a valid string [type=string_type, input_value={'note': 'my diary'}, input_type=dict]\n"
            "[2027-01-02 09:00:05] ERROR: Failed to parse JSON part: {\n my diary, JSON parse error: Extra data\n"
            "ERROR:root:env: {'REDIS_PASS': 'diary-key'}\n"
        )
        state = self.folder / "state.json"
        flags = ["--otlp-endpoint", collector.url, "--otlp-interval", "100ms", "--state-file", state]
        run = self.wrap(f"cat {log}; read line; exit 1", *flags)
        signals = run.await_signals(lambda each: len(each["errors"]) == 3 and each["incidents"])
        until(lambda: any(b"REDIS_PASS" in request[2] for request in collector.requests))
        until(lambda: "valid string" in self.stepscope("history", "--format", "html").stdout)
        run.stdin.close()
        self.assertEqual(run.wait(), 1)
        outputs = [json.dumps(signals), state.read_text(), self.history("--format", "html"), str(collector.requests)]
        for output in outputs:
            self.assertIn("Input should be a valid string", output)
            self.assertNotIn("diary", output)
        for file in filter(Path.is_file, (self.folder / "stepscope").rglob("*")):
            self.assertNotIn(b"diary", file.read_bytes(), file)

    def test_a_damaged_database_is_set_aside_openly(self):
        kept = self.folder / "kept"
        kept.mkdir()
        (kept / "history.db").write_text("no database at all, but long enough to have a header" * 9)
        run = self.wrap(["cat"], "--history-dir", kept)
        until(lambda: b"history.db.damaged-1" in run.stderr.readline())
        run.await_signals(lambda signals: "history" in [each["code"] for each in signals["warnings"]])
        self.assertEqual(len(json.loads(self.history(kept, "--format", "json"))["runs"]), 1)

    def test_refusals(self):
        self.start()
        self.assertEqual(self.status("/signals?windw=5s"), 400)
        (self.folder / "other.db").write_text("no database at all, but long enough to have a header" * 9)
        for arguments, message in [
            (["history", self.folder / "none"], "holds no history"),
            (["history", self.folder / "other.db"], "cannot read"),
            (["history", "--from", "soon"], "not a time"),
            (["history", "--from", "1h", "--to", "2h"], "is after"),
            (["run", "--stall-after", "1ms", "--", "true"], "--interval"),
            (["run", "--capture-on-incident", "--no-history", "--", "true"], "--history-dir"),
        ]:
            done = self.stepscope(*arguments)
            self.assertEqual(done.returncode, 2, arguments)
            self.assertIn(message, done.stderr)


if __name__ == "__main__":
    unittest.main()
