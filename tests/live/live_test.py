"""The program against real software: SGLang, vLLM, llama-server, torch.profiler and SGLang's own client.

Each class installs what it needs through scripts/engine-env. Name classes on the command line to run only those.
"""

import json
import os
import secrets
import statistics
import subprocess
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "serving/profile"))
from harness import ROOT, STEPSCOPE, EngineTest, steps_in

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def program_of(environment, name="python"):
    folder = subprocess.run([ROOT / "scripts/engine-env", environment], check=True, stdout=subprocess.PIPE, text=True)
    return Path(folder.stdout.strip(), "bin", name)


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
        words = subprocess.check_output([ROOT / "tests/live/launch-line", "sglang"], text=True).splitlines()
        quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
        environment = self.environment | {"SGLANG_CPU_OMP_THREADS_BIND": "|".join(map(str, cores))}
        server = subprocess.Popen([*words, *flags], env=environment, **quiet)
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

    def test_a_rank_that_shares_its_core_is_the_straggler(self):
        cores = sorted(os.sched_getaffinity(0))[:2]
        if len(cores) < 2:
            self.skipTest("needs two cores")
        self.environment["SGLANG_ADMIN_API_KEY"] = secrets.token_hex()
        server, url = self.serve_sglang(cores, "--tp", "2")
        self.ours("bench", url, *"--num-prompts 1 --random-input-len 8 --random-output-len 4".split())
        # SGLang binds its threads itself only on CPUs with AMX.
        for rank, core in enumerate(cores):
            pid = subprocess.check_output(["pgrep", "-P", str(server.pid), "-f", f"scheduler_TP{rank}"], text=True)
            for thread in Path(f"/proc/{int(pid)}/task").iterdir():
                os.sched_setaffinity(int(thread.name), {core})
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
        self.stepscope("diff", "even", "shared", "--fail-above", 10, status=1, says=["decode steps"])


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
        program = program_of("llama", "llama-server")
        model = program.parents[1] / "smollm2.gguf"
        if not model.exists():
            subprocess.run(
                [program_of("sglang"), ROOT / "tests/live/to_gguf.py", MODEL, model.with_suffix(".tmp")], check=True
            )
            model.with_suffix(".tmp").rename(model)
        port = self.reserve_port()
        flags = f"--host 127.0.0.1 --port {port} --threads 1 --parallel 2 --ctx-size 4096 --no-cache-prompt"
        server = subprocess.Popen([program, "-m", model, *flags.split()], stderr=subprocess.DEVNULL)
        self.addCleanup(server.wait)
        self.addCleanup(server.kill)
        self.url = f"http://127.0.0.1:{port}"

    def test_accuracy(self):
        result = self.ours("accuracy", self.url, "--num-q", 3, "--max-new-tokens", 64)
        self.assertEqual((result["questions"], result["invalid"]), (3, 0))

    def test_chat_prompts_are_sized_by_the_servers_counts(self):
        load = "--backend chat --num-prompts 2 --random-input 100 --random-output 4 --random-range-ratio 1"
        result = self.ours("bench", self.url, *load.split())
        self.assertAlmostEqual(result["total_input_tokens"], 200, delta=4)
        self.assertEqual(result["total_output_tokens"], 8)


if __name__ == "__main__":
    unittest.main()
