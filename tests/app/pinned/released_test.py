"""Files that a release stored, and command lines that it documented, still work. See released/README.md."""

import collections
import csv
import json
import os
import shutil
import socket
import sqlite3
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[2]
STEPSCOPE = os.path.abspath(os.environ.get("STEPSCOPE", ROOT / "build/release/bin/stepscope"))

# These fields have the names that SGLang's client gives them, which users' scripts read.
SGLANG_COUNTS = ["completed", "max_concurrency", "total_input_tokens", "total_output_tokens"]
SGLANG_FIGURES = [
    *"backend duration request_rate request_throughput input_throughput output_throughput concurrency".split(),
    *"input_lens output_lens ttfts itls generated_texts errors".split(),
    *(f"{kind}_{name}_ms" for kind in ("mean", "median", "p99") for name in ("ttft", "tpot", "itl", "e2e_latency")),
]


def totals(report):
    return sorted(
        (trace["rank"], *(trace["gpu"][key] for key in ("events", "total_ns", "busy_ns"))) for trace in report["traces"]
    )


class ReleasedTest(unittest.TestCase):
    """Works in a copy of the released files."""

    maxDiff = None

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.home = Path(folder.name)
        shutil.copytree(HERE / "released", self.home, dirs_exist_ok=True)
        self.environment = {name: value for name, value in os.environ.items() if "API_KEY" not in name}
        self.environment |= dict.fromkeys(("TMPDIR", "XDG_CACHE_HOME", "STEPSCOPE_RUNTIME_DIR"), folder.name)
        self.environment |= {"COLUMNS": "200", "PYTHONDONTWRITEBYTECODE": "1"}

    def attempt(self, *words):
        options = {"cwd": self.home, "env": self.environment, "stdin": subprocess.DEVNULL, "timeout": 300}
        return subprocess.run([STEPSCOPE, *map(str, words)], capture_output=True, text=True, **options)

    def stepscope(self, *words):
        done = self.attempt(*words)
        self.assertEqual(done.returncode, 0, f"{words}\n{done.stderr}")
        return done.stdout

    def report(self, *words):
        return json.loads(self.stepscope(*words, "--format", "json"))

    def read(self, name):
        return json.loads((self.home / name).read_text())

    def mock_engine(self):
        """Returns the command of a mock SGLang. Its port is bound but not listening, so that no other test gets it."""
        holder = socket.socket()
        self.addCleanup(holder.close)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        self.port = holder.getsockname()[1]
        (self.home / "sglang").symlink_to(ROOT / "tests/doubles/engine.py")
        return [sys.executable, "-S", str(self.home / "sglang"), "serve", "--port", str(self.port)]


class ProfileFolder(ReleasedTest):
    def test_it_gives_the_totals_of_its_own_report(self):
        stored = self.read("profile/report.json")
        self.assertEqual(totals(stored), [(rank, 5, 2_500_000, 2_500_000) for rank in (0, 0, 1, 1)])
        for command in ("triage", "explain"):
            report = self.report(command, "profile", "--strict")
            self.assertEqual((totals(report), report["model"], report["warnings"]), (totals(stored), "tiny", []))

    def test_a_new_profile_has_the_same_files_and_compares_with_it(self):
        flags = "--output-dir new --num-questions 2 --min-accuracy 0 --warmup-steps 2".split()
        self.stepscope("profile", *flags, "--", *self.mock_engine(), "--tp", 2)
        (new,) = (self.home / "new").iterdir()
        self.assertLessEqual({*os.listdir(self.home / "profile"), "report.html"}, set(os.listdir(new)))
        self.assertEqual(self.read(new / "manifest.json")["schema"], "stepscope.manifest/1")
        text = self.stepscope("diff", "profile", new, "--strict", "--fail-above", 0)
        self.assertIn("Prefill steps take 500 us in both runs", text)
        self.assertIn("Decode steps take 1.00 ms in both runs", text)


class Exports(ReleasedTest):
    def database(self, name):
        connection = sqlite3.connect(self.home / name)
        self.addCleanup(connection.close)
        return connection

    def test_the_perfetto_file_gives_the_totals_of_the_database(self):
        query = "SELECT rank, sum(gpu_events), sum(total_ns), sum(busy_ns) FROM steps GROUP BY rank ORDER BY rank"
        stored = self.database("export.db").execute(query).fetchall()
        self.assertEqual([row[:2] for row in stored], [(0, 126), (1, 126)])
        for command in ("triage", "explain"):
            report = self.report(command, "perfetto.json.gz", "--strict")
            self.assertEqual(totals(report), stored)
            self.assertEqual({(t["engine"], t["step_source"]) for t in report["traces"]}, {("sglang", "markers")})

    def test_the_perfetto_file_compares_with_an_export_of_itself(self):
        self.stepscope("export", "perfetto.json.gz", "-o", "again.json.gz")
        text = self.stepscope("diff", "perfetto.json.gz", "again.json.gz", "--strict", "--fail-above", 0)
        self.assertRegex(text, "Decode steps take .* in both runs")

    def test_a_new_export_may_replace_them(self):
        self.stepscope("export", "profile", "-o", "export.db")
        self.assertEqual(self.database("export.db").execute("SELECT count(*) FROM gpu_events").fetchone(), (20,))
        self.stepscope("export", "profile", "-o", "perfetto.json.gz")
        self.assertEqual(sum(events for _, events, _, _ in totals(self.report("triage", "perfetto.json.gz"))), 20)

    def test_both_versions_answer_the_queries_that_the_release_documented(self):
        self.stepscope("export", "perfetto.json.gz", "-o", "new.db")
        queries = (ROOT / "tests/data/export_v1_queries.sql").read_text().split("\n\n")
        self.assertEqual(len(queries), 5)
        for query in queries:
            with self.subTest(query):
                released = self.database("export.db").execute(query).fetchall()
                self.assertNotEqual(released, [])
                self.assertEqual(self.database("new.db").execute(query).fetchall(), released)


class SavedState(ReleasedTest):
    def test_top_shows_it(self):
        text = self.stepscope("top", "state.json")
        for part in ("on example: exited with status 1", "The engine crashed", 'File "scheduler.py"', "server.py"):
            self.assertIn(part, text)
        self.assertRegex(text, r"\b3 +7 +50\.0% .* 150 ms")


class Benchmark(ReleasedTest):
    def test_a_new_sweep_appends_to_its_files(self):
        server = subprocess.Popen(self.mock_engine(), stdout=subprocess.DEVNULL, env=self.environment)
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)
        released = (self.home / "bench.jsonl").read_text()
        table = self.home / "bench_results.csv"
        columns = table.read_text().split("\n")[0].split(",")

        flags = "--num-prompts 4 --random-input 8 --random-output 4 --random-range-ratio 1 --max-concurrency 1,2"
        flags += " --output-details --tag today --output-file bench.jsonl --ready-timeout 120"
        self.stepscope("bench", "--port", self.port, *flags.split())

        text = (self.home / "bench.jsonl").read_text()
        self.assertEqual(text[: len(released)], released)
        runs = [json.loads(line) for line in text.splitlines()]
        self.assertEqual([run["tag"] for run in runs], ["released", "released", "today", "today"])
        for old, new in zip(runs[:2], runs[2:], strict=True):
            self.assertEqual({key: type(new[key]) for key in SGLANG_COUNTS}, dict.fromkeys(SGLANG_COUNTS, int))
            self.assertEqual([new[key] for key in SGLANG_COUNTS], [old[key] for key in SGLANG_COUNTS])
            self.assertEqual([key for key in SGLANG_FIGURES if key not in new], [])
        rows = list(csv.DictReader(table.read_text().splitlines()))
        self.assertEqual([name for name in rows[-1] if name in columns], columns)
        self.assertEqual([(row["tag"], row["max_concurrency"]) for row in rows[-2:]], [("today", "1"), ("today", "2")])


def acme_trace():
    """One step on a GPU that only the catalogue knows, with a kernel for each of its entries."""
    kernels = [  # Name, operator, stream, start, duration.
        ("void acme_main<Tile>()", "acme::project", 7, 100, 10),
        ("void acme_main<Tile>()", "acme::project", 7, 120, 10),
        ("void acme_generic<Rotary>()", "acme::run", 7, 140, 10),
        ("acme_pack_kv", "acme::run", 7, 160, 10),
        ("acme_decode_kernel", "acme::run", 7, 180, 15),
        ("acme_prefetch", "acme::run", 8, 181, 10),
        ("acme_scale", "acme::run", 7, 200, 10),
        ("acme_rope_pack", "acme::run", 7, 220, 10),
        ("plain_gemm", "aten::mm", 7, 240, 10),
    ]
    host = {"ph": "X", "pid": 1, "tid": 1}
    shapes = {"Input Dims": [[1, 1000], [1000, 1000]], "Input type": ["c10::BFloat16", "c10::BFloat16"]}
    events = [
        host | {"cat": "user_annotation", "name": "step[DECODE bs=1]", "ts": 1000, "dur": 99},
        host | {"cat": "python_function", "name": "nn.Module: AcmeAttention_0", "ts": 1001, "dur": 97},
    ]
    for index, (name, operator, stream, start, duration) in enumerate(kernels):
        link = {"correlation": index + 1}
        events += [
            host | {"cat": "cpu_op", "name": operator, "ts": 1002 + 10 * index, "dur": 8, "args": shapes},
            host | {"cat": "cuda_runtime", "name": "cudaLaunchKernel", "ts": 1003 + 10 * index, "dur": 4, "args": link},
            {"ph": "X", "pid": 0, "tid": stream, "cat": "kernel", "name": name, "ts": 1000 + start, "dur": duration}
            | {"args": link | {"device": 0, "stream": stream}},
        ]
    device = {"id": 0, "name": "Acme A1", "totalGlobalMem": 64 << 30, "computeMajor": 9, "computeMinor": 0}
    return {"deviceProperties": [device | {"numSms": 100}], "traceEvents": events}


class Catalogue(ReleasedTest):
    def setUp(self):
        super().setUp()
        (self.home / "acme.json").write_text(json.dumps(acme_trace()))

    def stage(self, *flags):
        return self.report("triage", "acme.json", "--min-share", 0, *flags)["traces"][0]["stages"][0]

    def test_aliases_and_rules_give_categories(self):
        def categories(*flags):
            return {row["label"]: row["category"] for row in self.stage(*flags)["kernels"]}

        given = {"acme_generic": "rope", "acme_main": "gemm", "acme_pack_kv": "kv_cache"}
        self.assertLessEqual(given.items(), categories("--catalog", "catalog.toml").items())
        self.assertEqual(given.items() & categories().items(), set())

    def test_its_families_are_found_with_their_advice(self):
        stage = self.stage("--catalog", "catalog.toml")
        self.assertCountEqual(
            [(row["family"], row["state"], row["saving_ns"], row["action"]) for row in stage["fusion"]],
            [
                ("acme_rope_pack", "split", 10_000, "Set ACME_FUSED_PACK=1."),
                ("acme_rope_pack", "fused", 0, "Already fused."),
                ("acme_projections", "split", 10_000, "Set ACME_GROUPED=1."),
            ],
        )
        self.assertEqual(
            {row["family"]: row["action"] for row in stage["overlap"] if row["family"]},
            {"acme_prefetch": "Set ACME_PREFETCH=1.", "acme_scale": "Set ACME_EARLY_SCALE=1."},
        )

    def test_its_gpu_gives_the_roof(self):
        text = self.stepscope("explain", "acme.json", "--only", "roofline", "--catalog", "catalog.toml")
        for part in ("Acme A1 capped at 500 W", "2.5 TB/s", "800 TFLOP/s", "8.0% memory"):
            self.assertIn(part, text)


class Flags(ReleasedTest):
    def test_every_name_and_value_is_still_taken(self):
        """No command runs: --help ends it once the values are checked, and an unknown flag before that."""
        commands = collections.defaultdict(list)
        for row in csv.DictReader((self.home / "flags.tsv").read_text().splitlines(), delimiter="\t"):
            commands[row["command"]].append((row["names"].split(), row["values"].split()))
        self.assertEqual(len(commands), 13)
        for command, flags in commands.items():
            # A flag may be given only once, so each turn takes its next name and its next value.
            for turn in range(max(len(part) for flag in flags for part in flag)):
                words = []
                for names, values in flags:
                    if "--help" not in names and "--version" not in names:
                        words += [names[turn % len(names)], values[turn % len(values)]]
                words = [word for word in words if word != "-"]
                with self.subTest(command=command, turn=turn):
                    self.assertIn(
                        f"Usage: stepscope {command}", self.stepscope(command, *words, ("-h", "--help")[turn % 2])
                    )
                    if turn < max(len(names) for names, _ in flags):
                        # Of several unknown flags, the first is named.
                        self.assertIn(
                            "has no flag --never-a-flag.", self.attempt(command, *words, "--never-a-flag").stderr
                        )

    def test_the_version_is_still_shown(self):
        for words in ("--version", "run --version", "run -V"):
            self.assertRegex(self.stepscope(*words.split()), r"^stepscope \d")


if __name__ == "__main__":
    unittest.main()
