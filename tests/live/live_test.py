"""The program against real software: SGLang, vLLM, llama-server, torch.profiler and SGLang's own client.

Each class installs what it needs through scripts/engine-env. Name classes on the command line to run only those.
"""

import csv
import itertools
import json
import os
import secrets
import statistics
import subprocess
import sys
import unittest
from pathlib import Path

import plant

sys.path.insert(0, str(Path(__file__).parents[1] / "serving/profile"))
from harness import ROOT, STEPSCOPE, EngineTest, steps_in

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def program_of(environment, name="python"):
    folder = subprocess.run([ROOT / "scripts/engine-env", environment], check=True, stdout=subprocess.PIPE, text=True)
    return Path(folder.stdout.strip(), "bin", name)


def launch_line(engine):
    """Its last word is the port."""
    return subprocess.check_output([ROOT / "tests/live/launch-line", engine], text=True).splitlines()


class LiveTest(EngineTest):
    patience_s = 1200

    def setUp(self):
        super().setUp()
        self.environment = os.environ | {"STEPSCOPE": STEPSCOPE}  # The models and environments are in the real cache.

    def ours(self, command, url, *flags):
        return json.loads(self.stepscope(command, "--url", url, "--ready-timeout", 300, "--format", "json", *flags))

    def sglang_client(self, url, *flags):
        words = [program_of("sglang"), "-m", "sglang.benchmark.serving", "--base-url", url, "--model", MODEL, *flags]
        done = subprocess.run(
            [*map(str, words), "--output-file", "theirs.jsonl"], cwd=self.home, capture_output=True, text=True
        )
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return json.loads((self.home / "theirs.jsonl").read_text().splitlines()[-1])

    def serve_sglang(self, cores, *flags):
        words = launch_line("sglang")
        self.environment["SGLANG_ADMIN_API_KEY"] = secrets.token_hex()
        environment = self.environment | {"SGLANG_CPU_OMP_THREADS_BIND": "|".join(map(str, cores))}
        self.log = self.home / "launch.log"
        with self.log.open("wb") as log:
            server = subprocess.Popen([*words, *flags], env=environment, stdout=log, stderr=log)
        self.addCleanup(server.wait)
        self.addCleanup(server.terminate)
        return server, f"http://127.0.0.1:{words[-1]}"

    def check_demo(self, engine, prefill_marker, decode_marker):
        demo = [ROOT / "tests/live/demo", engine, "--output-dir", self.home, "-o", self.home / "out.json"]
        subprocess.run(demo, check=True, env=self.environment)
        self.assertEqual((self.manifest()["status"], self.manifest()["server"]["engine"]), ("complete", engine))
        self.assertEqual(steps_in(self.traces("prefill")[0]).count(prefill_marker), 5)
        self.assertEqual(steps_in(self.traces("decode")[0]).count(decode_marker), 5)
        self.assertEqual(
            [trace["engine"] for trace in json.loads((self.home / "out.json").read_text())["traces"]], [engine] * 2
        )
        self.assertLess(json.loads((self.run_folder() / "accuracy.json").read_text())["invalid"], 1)


class Sglang(LiveTest):
    def test_profile(self):
        self.check_demo("sglang", "step[EXTEND bs=1 toks=128]", "step[DECODE bs=1]")
        report = json.loads((self.home / "out.json").read_text())
        self.assertEqual(report["workload"], {"source": "profile", "input_tokens": 128, "output_tokens": 2048})
        # Neither the profiler's pauses nor the shutdown may read as a fault of the server.
        self.assertEqual([finding for finding in report["findings"] if finding["trace"] is None], [])


class SglangRanks(LiveTest):
    def test_planted_causes_are_named(self):
        """They share one launch, which takes most of the time."""
        cores = sorted(os.sched_getaffinity(0))[:2]
        if len(cores) < 2:
            self.skipTest("needs two cores")
        server, url = self.serve_sglang(cores, "--tp", "2", "--max-running-requests", "4", "--enable-metrics")
        self.ours("bench", url, *"--num-prompts 1 --random-input-len 8 --random-output-len 4".split())
        # SGLang binds its threads itself only on CPUs with AMX.
        for rank, core in enumerate(cores):
            pid = subprocess.check_output(["pgrep", "-P", str(server.pid), "-f", f"scheduler_TP{rank}"], text=True)
            for thread in Path(f"/proc/{int(pid)}/task").iterdir():
                os.sched_setaffinity(int(thread.name), {core})
        self.check_request_limit(url)
        self.check_a_rank_that_shares_its_core_is_the_straggler(url, cores)

    def check_request_limit(self, url):
        crowd = [plant.User(16, 8, start_s=i / 10, end_s=15) for i in range(12)]
        plant.record("sglang", url, self.log, self.log.read_bytes(), self.home / "request_limit", crowd)
        report = json.loads(self.stepscope("triage", "request_limit", "--format", "json"))
        self.assertEqual([finding["kind"] for finding in report["findings"]][:1], ["request_limit"])
        self.assertIn("--max-running-requests", report["findings"][0]["action"])

    def check_a_rank_that_shares_its_core_is_the_straggler(self, url, cores):
        capture = "--skip-accuracy --profile-workload decode --num-steps 10 --no-with-stack --output-dir".split()
        self.ours("profile", url, *capture, "even")
        for _ in range(2):
            tenant = subprocess.Popen([sys.executable, "-c", "while True: pass"])
            self.addCleanup(tenant.wait)
            self.addCleanup(tenant.kill)
            os.sched_setaffinity(tenant.pid, {cores[1]})
        report = self.ours("profile", url, *capture, "shared")

        first = report["findings"][0]
        self.assertEqual((first["kind"], first["title"][:6]), ("straggler", "Rank 1"))
        for trace in report["traces"]:
            (stage,) = trace["stages"]
            self.assertEqual(sum(part["ns"] for part in stage["budget"]), stage["period_ns"])
        self.stepscope("diff", "even", "shared", "--fail-above", 10, status=1, says=["Decode steps"])


class Workloads(LiveTest):
    """Each kind of load on one SGLang, whose prefix cache tells what the prompts really share."""

    seeds = itertools.count()

    def bench(self, flags):
        result = self.ours("bench", self.url, *flags.split(), "--seed", next(self.seeds))
        self.assertEqual(result["failed"], 0)
        self.assertFalse({"cached_prompts", "cache_misses"} & {warning["code"] for warning in result["warnings"]})
        print(f"{flags}: {result['cached_share']:.0%} cached, median TTFT {result['median_ttft_ms']:.0f} ms")
        return result

    def test_each(self):
        _, self.url = self.serve_sglang(sorted(os.sched_getaffinity(0))[:1], "--enable-metrics")
        fixed = "--max-concurrency 1 --num-prompts 6 --random-range-ratio 1 --output-len 4"
        self.assertLess(self.bench(f"{fixed} --random-input-len 272")["cached_share"], 0.01)

        groups = "--dataset-name generated-shared-prefix --gsp-num-groups 2 --gsp-prompts-per-group 3"
        groups += " --gsp-system-prompt-len 256 --gsp-question-len 16 --gsp-output-len 4 --max-concurrency 1"
        repetition = "--dataset-name prefix_repetition --prefix-repetition-num-prefixes 2"
        repetition += f" --prefix-repetition-suffix-len 16 {fixed}"
        for flags, hits in (groups, 4), (repetition, 4), (f"{fixed} --random-prefix-len 256 --random-input-len 16", 5):
            result = self.bench(flags)
            self.assertEqual((result["total_input_tokens"], result["total_output_tokens"]), (6 * 272, 24))
            self.assertAlmostEqual(result["cached_share"], hits * 256 / (6 * 272), delta=0.01)

        turns = self.bench(f"{fixed} --random-input-len 64 --multi-turn --num-prompts 2")
        self.assertEqual(turns["completed"], 6)
        self.assertGreater(turns["cached_share"], 0.4)

        rows = [
            {"timestamp": 3000 * i, "input_length": 600, "output_length": 3, "hash_ids": [0, i + 1]} for i in (0, 1)
        ]
        (self.home / "mooncake.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        replay = self.bench("--dataset-path mooncake.jsonl --max-concurrency 1")
        self.assertEqual(replay["total_input_tokens"], 1200)
        self.assertAlmostEqual(replay["cached_share"], 512 / 1200, delta=0.01)

        (self.home / "burst.csv").write_text("Timestamp,Request tokens,Response tokens\n5,40,3\n6,50,0\n7,60,5\n")
        burst = self.bench("--dataset-path burst.csv")
        self.assertEqual((burst["total_input_tokens"], burst["total_output_tokens"]), (100, 8))

        request = {"messages": [{"role": "user", "content": "Name a colour."}], "max_tokens": 5, "temperature": 0.5}
        (self.home / "requests.jsonl").write_text(json.dumps(request))
        sent = self.bench("--dataset-name openai --dataset-path requests.jsonl --num-prompts 1 --flush-cache")
        self.assertEqual(sent["total_output_tokens"], 5)

        for pace in "--request-rate 4 --burstiness 0.5", "--ramp-up-strategy linear --ramp-up-start-rps 2":
            pace += " --ramp-up-end-rps 6" if "ramp" in pace else ""
            paced = self.bench(f"--num-prompts 6 --input-len 16 --output-len 2 --goodput e2el:600000 {pace}")
            self.assertEqual(paced["slo_attainment"], 1)
            self.assertIsNotNone(paced["server_queue_ms"])


class SglangsClient(LiveTest):
    def compare(self, url, rounds):
        """Latencies are printed, not asserted: they follow the machine's load."""
        load = "--backend sglang --dataset-name random-ids --tokenize-prompt --random-range-ratio 1".split()
        load += "--num-prompts 6 --random-input-len 64 --random-output-len 24 --max-concurrency 1".split()
        pairs = [(self.ours("bench", url, *load), self.sglang_client(url, *load)) for _ in range(rounds)]
        for field in ("completed", "total_input_tokens", "total_output_tokens"):
            self.assertEqual(pairs[0][0][field], pairs[0][1][field])
        for field in ("median_e2e_latency_ms", "median_ttft_ms", "median_tpot_ms", "median_itl_ms"):
            mine, theirs = (statistics.median(pair[side][field] for pair in pairs) for side in (0, 1))
            own = [pair[1][field] for pair in pairs]
            spread = f"its own runs span {max(own) / min(own) - 1:.1%}"
            print(f"{field}: ours {mine:.1f}, SGLang's {theirs:.1f}, {mine / theirs - 1:+.1%}; {spread}")

    def test_on_a_double_with_steady_steps(self):
        self.compare(self.serve("sglang", "--step-ms", 50), rounds=3)

    def test_on_sglang(self):
        # The server gets a core to itself, or the heavier client would slow what it measures.
        first, *others = cores = sorted(os.sched_getaffinity(0))
        _, url = self.serve_sglang([first], "--disable-radix-cache")
        os.sched_setaffinity(0, others or cores)
        self.addCleanup(os.sched_setaffinity, 0, cores)
        self.compare(url, rounds=9)


class Tune(LiveTest):
    def tune(self, name, flags, line):
        result = json.loads(
            self.stepscope("tune", "--format", "json", "--output-dir", name, *flags.split(), "--", *line)
        )
        print((self.home / name / "report.md").read_text())
        self.assertEqual(result["verdict"], "improved")
        return result["command"]


class TuneDemo(LiveTest):
    def test_four_users_need_more_than_one_slot(self):
        """The gain is several times a shared machine's noise, so CI can rely on it."""
        demo = [
            ROOT / "tests/live/demo-tune",
            "--vary",
            "parallel=4",
            "--format",
            "json",
            "--output-dir",
            self.home / "t",
        ]
        result = json.loads(subprocess.check_output(demo, env=self.environment))
        self.assertEqual((result["verdict"], result["command"][-2:]), ("improved", ["--parallel", "4"]))


class TuneLlama(Tune):
    def test_two_slos_have_two_winners(self):
        """One slot gives each token soonest, and four give each request its first one soonest."""
        line = [*launch_line("llama"), "--ctx-size", "1024", "--kv-unified", "--parallel"]
        load = (
            "--max-concurrency 4 --num-prompts 8 --input-len 4 --output-len 12 --random-range-ratio 1 --skip-accuracy"
        )
        # The limits follow this machine's speed.
        probe = self.stepscope(
            "tune",
            "--format",
            "json",
            "--output-dir",
            "probe",
            "--vary",
            "parallel=1,4",
            *load.split(),
            "--objective",
            "itl",
            "--",
            *line,
            "2",
        )
        runs = {trial["label"]: trial["launches"][0]["runs"][0] for trial in json.loads(probe)["trials"]}
        one, two, four = runs["--parallel 1"], runs["baseline"], runs["--parallel 4"]
        tpot = (one["median_tpot_ms"] * two["median_tpot_ms"]) ** 0.5
        ttft = (four["p90_ttft_ms"] * two["median_ttft_ms"]) ** 0.5
        for name, limit, slots in ("tpot", tpot, "1"), ("ttft", ttft, "4"):
            command = self.tune(name, f"{load} --vary parallel=1,4 --goodput {name}:{limit:.0f}", [*line, "2"])
            self.assertEqual(command, [*line, slots])


class TuneSglang(Tune):
    def test_it_undoes_a_limit_of_one_request(self):
        load = "--max-concurrency 8 --num-prompts 8 --input-len 8 --output-len 16 --random-range-ratio 1"
        line = [*launch_line("sglang"), "--max-running-requests", "1"]
        command = self.tune("search", f"{load} --num-q 2 --num-shots 1 --max-new-tokens 16 --budget 20m", line)
        self.assertGreater(int(command[command.index("--max-running-requests") + 1]), 1)


class Vllm(LiveTest):
    def test_profile(self):
        self.check_demo("vllm", "execute_context_1(128)_generation_0(0)", "execute_context_0(0)_generation_1(1)")


class Torch(LiveTest):
    def test_both_clients_profile_it(self):
        self.python = [program_of("torch")]
        url = self.serve("sglang", "--real-torch")
        self.stepscope("profile", "--url", url, "--skip-accuracy", "--prefill-input-len", 64, "--output-dir", self.home)
        self.assertEqual(steps_in(self.traces("decode")[0]), ["step[DECODE bs=1]"] * 5)
        load = "--dataset-name random-ids --tokenize-prompt --num-prompts 2 --random-input-len 8 --random-output-len 4"
        self.sglang_client(url, *load.split(), "--profile", "--profile-output-dir", self.home / "theirs")
        (trace,) = (self.home / "theirs").rglob("*.trace.json.gz")
        self.assertEqual(sum("EXTEND" in step for step in steps_in(trace)), 2)


class Llama(LiveTest):
    def setUp(self):
        super().setUp()
        words = launch_line("llama")
        server = subprocess.Popen([*words, "--parallel", "2", "--ctx-size", "8192"], stderr=subprocess.DEVNULL)
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)
        self.url = f"http://127.0.0.1:{words[-1]}"

    def test_accuracy(self):
        result = self.ours("accuracy", self.url, "--num-q", 3, "--max-new-tokens", 64)
        self.assertEqual((result["questions"], result["invalid"]), (3, 0))

    def test_chat_prompts_are_sized_by_the_servers_counts(self):
        load = "--backend chat --num-prompts 2 --random-input 100 --random-output 4 --random-range-ratio 1"
        result = self.ours("bench", self.url, *load.split())
        self.assertAlmostEqual(result["total_input_tokens"], 200, delta=4)
        self.assertEqual(result["total_output_tokens"], 8)

    def test_its_own_timing_shows_the_wait_for_a_slot(self):
        for backend in ("completions", "chat"):
            load = f"--backend {backend} --num-prompts 3 --random-input 64 --random-output 16"
            self.ours("bench", self.url, *load.split(), "--output-file", backend)
            rows = list(csv.DictReader(json.loads((self.home / backend).read_text())["request_table"]["csv"]))
            # The server has two slots, so the last request starts when the first of the others ends.
            last_start, first_end = max(int(r["scheduled_us"]) for r in rows), min(int(r["end_us"]) for r in rows)
            self.assertAlmostEqual(last_start, first_end, delta=0.25 * first_end)


if __name__ == "__main__":
    unittest.main()
