"""The requests that `profile` keeps, the steps that they waited for, and their export."""

import contextlib
import json
import re
import shutil
import sqlite3
import unittest

from harness import ROOT, EngineTest

# One request is decoding when a long prompt comes, and a third comes during that prompt's prefill.
LOAD = [(0, 32, 150), (0.2, 1000, 2), (0.5, 32, 2)]


class ProfiledRequests(EngineTest):
    def profile(self, *server_flags, steps=0):
        rows = ({"timestamp": at, "input_length": tokens, "output_length": out} for at, tokens, out in LOAD)
        (self.home / "load.txt").write_text("".join(json.dumps(row) + "\n" for row in rows))
        url = self.serve("sglang", "--step-ms", 5, "--prefill-ms-per-token", 1, "--enable-metrics", *server_flags)
        load = "--dataset-name timed_trace --dataset-path load.txt --timed-trace-sec-multiplier 1".split()
        return self.stepscope("profile", "--url", url, "--skip-accuracy", "--profile-steps", steps, *load)

    def triage(self, path=None):
        return json.loads(self.stepscope("triage", path or self.run_folder(), "--format", "json"))

    def why_not_known(self):
        report = self.triage()
        self.assertNotIn("request_waits", report)
        (note,) = (note["message"] for note in report["notes"] if note["code"] == "request_waits")
        return note

    def change_file(self, **fields):
        file = self.run_folder() / "profiled_requests.json"
        file.write_text(json.dumps(json.loads(file.read_text()) | fields))

    def query(self, sql):
        with contextlib.closing(sqlite3.connect(self.home / "out.db")) as database:
            return database.execute(sql).fetchall()

    def test_slow_requests_are_linked_to_the_long_prefill(self):
        self.assertIn("prefill of 1000 tokens", self.profile("--wall-clock-traces"))
        report = json.loads((self.run_folder() / "report.json").read_text())
        explained = json.loads(self.stepscope("explain", self.run_folder(), "--only", "steps", "--format", "json"))
        (long,) = (step["index"] for step in explained["traces"][0]["steps"] if step["tokens"] == 1000)
        behind = {(wait["id"], wait["kind"]) for wait in report["request_waits"] if wait["main_step"] == long}
        self.assertEqual(behind, {("1", "pause"), ("2", "first_token"), ("3", "first_token")})

        archive = shutil.make_archive(self.home / "packed", "gztar", self.run_folder())
        for again in (self.triage(), self.triage(archive)):
            self.assertEqual(again["request_waits"], report["request_waits"])
            self.assertEqual([finding for finding in again["findings"] if finding["trace"] is None], [])

        self.stepscope("export", self.run_folder(), "-o", "out.db", says=["3 requests"])
        self.assertEqual(self.query("SELECT profiled, same_clock FROM loads"), [(1, 1)])
        during = f"""SELECT r.id, w.kind FROM request_waits w JOIN requests r USING (request) JOIN steps s USING (trace)
            WHERE s.step = {long} AND s.end_ns BETWEEN w.start_ns AND w.start_ns + w.duration_ns"""
        self.assertEqual(set(self.query(during)), behind)
        manual = (ROOT / "docs/reference/export.md").read_text()
        queries = re.findall(r"```sql\n(.*?)```", manual[manual.index("## Requests") :], re.DOTALL)
        self.assertGreaterEqual(len(queries), 3)
        for sql in queries:
            self.assertTrue(self.query(sql), sql)

        self.stepscope("export", self.run_folder(), "-o", "out.json")
        exported = self.triage("out.json")
        self.assertEqual(exported["traces"][0]["gpu"], report["traces"][0]["gpu"])
        self.assertEqual([warning["code"] for warning in exported["warnings"]], [])

        self.change_file(unread_until_ns=3600 * 10**9)
        self.assertIn("No profiled request waited", self.why_not_known())

    def test_requests_that_outlast_the_recording_are_kept(self):
        self.profile("--wall-clock-traces", steps=3)
        stored = json.loads((self.run_folder() / "profiled_requests.json").read_text())
        self.assertIn("1", stored["cut_off"])
        self.assertGreater(stored["unread_until_ns"], 0)
        self.stepscope("export", self.run_folder(), "-o", "out.db")
        first = "SELECT profiled, cut_off, ttft_ns > 0 FROM requests JOIN loads USING (load) WHERE id = '1' ORDER BY 1"
        self.assertEqual(self.query(first), [(1, 1, 1)])

    def test_each_run_of_a_result_is_exported(self):
        url = self.serve("sglang")
        for count in (2, 3):
            load = f"--num-prompts {count} --input-len 8 --output-len 4 --output-file result.jsonl".split()
            self.stepscope("bench", "--url", url, *load)
        self.stepscope("export", "result.jsonl", "-o", "out.db", says=["5 requests"])
        runs = "SELECT substr(name, 1, 5), path, profiled, count(*) FROM requests JOIN loads USING (load) GROUP BY load"
        self.assertEqual(self.query(runs), [("run 1", "result.jsonl", 0, 2), ("run 2", "result.jsonl", 0, 3)])
        for slow in self.triage("result.jsonl")["requests"]["slowest"]:
            (row,) = self.query(
                f"SELECT id, ttft_ns FROM requests WHERE duration_ns = {slow['e2e_ns']} AND id = '{slow['id']}'"
            )
            self.assertEqual(row, (slow["id"], slow["ttft_ns"]))

    def test_it_says_why_the_steps_are_not_known(self):
        self.profile()
        self.assertIn("the trace's clock", self.why_not_known())
        self.stepscope("export", self.run_folder(), "-o", "out.db", says=["same clock"])
        self.assertEqual(self.query("SELECT same_clock, (SELECT count(*) FROM request_waits) FROM loads"), [(0, 0)])
        self.change_file(replicas=2)
        self.assertIn("which data-parallel replica", self.why_not_known())
        self.change_file(same_host=False)
        self.assertIn("its own clock", self.why_not_known())

        for fields, problem in (
            ({"armed_ns": "x"}, "is damaged"),
            ({"schema": "stepscope.profiled_requests/2"}, "later"),
        ):
            self.change_file(**fields)
            self.assertTrue(self.triage()["traces"])
            self.assertIn(problem, self.err)
        (self.run_folder() / "profiled_requests.json").unlink()
        self.assertNotIn("request_waits", json.dumps(self.triage()))


if __name__ == "__main__":
    unittest.main()
