"""Logs, saved metrics and histories as users give them: which files are read, and which are one server."""

import gzip
import json
import os
import shutil
import sqlite3
import tempfile
import unittest
from pathlib import Path

from files_test import STEPSCOPE, FilesTest

DATA = Path(__file__).parents[1] / "data"


def log(steps=6, step_ms=10.0, batch=8, model="m", minute=0, start=True):
    """Returns the log of an SGLang that decodes at one batch size."""
    lines = [f"[2027-01-02 10:00:00] server_args=ServerArgs(model_path='{model}', tp_size=1, dp_size=1)"] * start
    for step in range(steps):
        lines.append(
            f"[2027-01-02 10:{minute:02}:{step + 1:02} TP0] Decode batch, #running-req: {batch}, "
            f"#token: {batch * (2000 + 40 * step)}, token usage: 0.10, cuda graph: True, "
            f"gen throughput (token/s): {batch / step_ms * 1000:.2f}, #queue-req: 0"
        )
    return "".join(line + "\n" for line in lines)


def page(tokens, model="m"):
    return f'sglang:num_running_reqs{{model_name="{model}"}} 0\nsglang:generation_tokens_total {tokens}\n'


class EvidenceTest(FilesTest):
    def setUp(self):
        """Leaves out the sample's traces, which few of these tests need."""
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.home = Path(folder.name)
        self.scratch = self.home / "scratch"
        self.scratch.mkdir()
        self.environment = {**os.environ, "TMPDIR": str(self.scratch), "S": STEPSCOPE}

    def write(self, files):
        for name, content in files.items():
            path = self.home / name
            path.parent.mkdir(parents=True, exist_ok=True)
            data = content.encode() if isinstance(content, str) else content
            path.write_bytes(gzip.compress(data) if name.endswith(".gz") else data)

    def sources(self, path):
        servers = self.report(path)["servers"]
        return {server["name"]: [Path(source["path"]).name for source in server["sources"]] for server in servers}


class Logs(EvidenceTest):
    def test_a_log_reads_the_same_in_every_form(self):
        self.write({"a.log": log(), "trace.json.gz": log(), "wide": log().encode("utf-16")})
        self.shell("tar czf logs.tgz a.log")
        (expected,) = self.report("a.log")["servers"]
        self.assertEqual([(row["batch"], round(row["step_ns"], -4)) for row in expected["decode"]], [(8, 10_000_000)])
        for path in "trace.json.gz", "wide", "logs.tgz", "- <trace.json.gz", "<(cat a.log)":
            self.assertEqual(self.report(path)["servers"][0]["decode"], expected["decode"], path)

    def test_a_folder_gives_one_server_for_each_log_with_its_pieces_and_pages(self):
        self.write(
            {
                "all/a/server.log.10.gz": log(),
                "all/a/server.log.2": log(minute=1, start=False),
                "all/a/server.log": log(minute=2, start=False),
                "all/a/1.txt": page(30),
                "all/a/2.txt": page(10),
                "all/a/client.log": "INFO 01-02 10:00:00 [__init__.py:1] Automatically detected platform cuda.\n",
                "all/b/server.log": log(),
                "all/b/other.prom": page(5, model="other"),
                "all/job.out": "Loading modules\n",
                "all/job.err": log(model="third"),
                "all/README.md": "We saw this:\n" + log(),
            }
        )
        self.assertEqual(
            self.sources("all"),
            {
                "a/server.log": ["server.log.10.gz", "server.log.2", "server.log", "2.txt", "1.txt"],
                "b/server.log": ["server.log"],
                "job.err": ["job.out", "job.err"],
                "other.prom": ["other.prom"],
            },
        )
        self.shell("$S triage all -o all/report.out --format text && $S triage all -o all/report.out --format text")
        self.assertIn("would overwrite a log", self.shell("$S triage all -o all/a/1.txt", status=2))
        self.assertIn("stepscope triage", self.shell("$S explain all", status=2))
        self.assertIn("stepscope triage", self.shell("$S export all/b -o out.db", status=2))

    def test_a_cut_log_is_read_with_a_warning_unless_strict(self):
        self.write({"cut": gzip.compress(log(steps=50).encode())[:-40]})
        report = self.report("cut")
        self.assertEqual([warning["code"] for warning in report["warnings"]], ["truncated"])
        self.assertEqual(report["servers"][0]["decode"][0]["batch"], 8)
        self.assertIn("Without --strict", self.shell("$S triage --strict cut", status=2))

    def test_the_floor_needs_the_config_and_a_gpu_that_could_be_that_fast(self):
        def row_and_notes(flags):
            report = self.report("logs " + flags)
            return report["servers"][0]["decode"][0], " ".join(note["message"] for note in report["notes"])

        self.write({"logs/server.log": log(step_ms=200)})
        self.assertIn("--model-config", row_and_notes("")[1])
        sizes = {"hidden_size": 4096, "intermediate_size": 8192, "num_attention_heads": 32, "vocab_size": 1000}
        self.write({"logs/config.json": json.dumps({"model_type": "llama", "num_hidden_layers": 10, **sizes})})
        row, notes = row_and_notes("")
        layer = 4 * 4096 * 4096 + 3 * 4096 * 8192 + 8 * row["context"] * 2 * 4096
        self.assertAlmostEqual(row["bytes"] / (2 * (10 * layer + 1000 * 4096)), 1, places=3)
        self.assertIsNone(row["floor_ns"])
        self.assertIn("--gpu", notes)
        self.assertAlmostEqual(row_and_notes("--gpu h100-sxm")[0]["floor_ns"], row["bytes"] / 3350, delta=1000)
        self.assertIn("NVIDIA H100 PCIe", self.shell("$S triage logs --gpu H100", status=2))
        self.write({"logs/server.log": log(step_ms=0.2)})
        row, notes = row_and_notes("--gpu 'H100 SXM'")
        self.assertIsNone(row["floor_ns"])
        self.assertIn("would take at least", notes)


class BesideTraces(EvidenceTest):
    def test_the_log_gives_the_traced_server_its_settings_and_unprofiled_step(self):
        def decode(report):
            return next(stage for stage in report["traces"][0]["stages"] if stage["stage"] == "decode")

        self.shell("$S sample new --engine sglang --ranks 1 --layers 2 && rm new/server_args.json")
        alone = self.report("new")
        self.assertEqual(alone["servers"][0]["decode"], [])  # The sample's own log is of another server.
        step_ms, batch = 0.9 * decode(alone)["period_ns"] / 1e6, 32
        self.write({"new/server.log": log(step_ms=step_ms, batch=batch)})
        report = self.report("new")
        self.assertEqual([(server["name"], server["model"]) for server in report["servers"]], [("server", "m")])
        self.assertAlmostEqual(decode(report)["unprofiled_ns"] / 1e6, step_ms, places=2)
        self.write({"new/server.log": log(step_ms=step_ms, batch=3 * batch)})
        self.assertIsNone(decode(self.report("new"))["unprofiled_ns"])


class Histories(EvidenceTest):
    def setUp(self):
        super().setUp()
        shutil.copytree(DATA / "history_0.1.0", self.home / "history")

    def test_a_released_history_gives_its_crash_and_stall_without_secrets(self):
        text = self.shell("$S triage --format json history")
        self.assertNotIn("SECRET", text)
        found = {(finding["server"], finding["kind"]) for finding in json.loads(text)["findings"]}
        self.assertEqual(found, {("run 1", "crash"), ("run 2", "stalled")})

    def test_rows_give_limits_and_steps_and_a_pause_is_no_stall(self):
        database = sqlite3.connect(self.home / "history/history.db")
        database.executescript("DELETE FROM incidents; DELETE FROM recent; DELETE FROM runs")
        start = 1_800_000_000
        for run, first in (1, start), (2, start + 5000):
            database.execute(
                "INSERT INTO runs VALUES (?, 'host', 'vLLM', 'vllm serve m --max-num-seqs 4', ?, ?, '')",
                (run, first * 10**9, (first + 400) * 10**9),
            )
            database.executemany(
                "INSERT INTO recent (second, run, seconds, output_tokens_per_second, input_tokens_per_second, "
                "requests_per_second, running, waiting, kv_cache_usage) VALUES (?, ?, 1, ?, 0, 0, 4, 9, 0.05)",
                [(first + second, run, 400 if second < 200 else 0) for second in range(400)],
            )
        database.commit()
        database.close()
        report = self.report("history/history.db")
        self.assertEqual([finding["kind"] for finding in report["findings"]], ["request_limit"])
        (server,) = report["servers"]
        self.assertEqual((server["output_tokens"], server["limits"]["max_running"]), (160_000, 4))
        self.assertEqual([(row["batch"], row["step_ns"]) for row in server["decode"]], [(4, 10_000_000)])

    def test_the_longest_queue_of_a_merged_row_is_not_taken_for_a_lasting_one(self):
        database = sqlite3.connect(self.home / "history/history.db")
        database.executescript("DELETE FROM incidents; UPDATE runs SET start_ns = start_ns - 900e9")
        database.executemany(
            "INSERT INTO older (second, run, seconds, output_tokens_per_second, input_tokens_per_second, "
            "requests_per_second, p50_first_token_seconds, running, waiting, kv_cache_usage) "
            "VALUES (?, 2, 10, 400, 900, 2, 0.1, 20, 6, 0.2)",
            [(second,) for second in range(1798887900, 1798888700, 10)],
        )
        database.commit()
        database.close()
        report = self.report("history")
        self.assertGreater(report["servers"][1]["output_tokens"], 300_000)
        self.assertEqual(report["findings"], [])


if __name__ == "__main__":
    unittest.main()
