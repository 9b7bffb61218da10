"""`stepscope run` around real engines: under load, profiled, paused, stalled, starved, stopped and crashed."""

import concurrent.futures
import contextlib
import http.client
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import time
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "monitor"))
import harness

harness.PATIENCE = 600  # An engine takes its time to start on two cores.
ADMIN_KEY = "the-key-of-this-test"
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"  # That of launch-line.


def total(signals, name):
    return sum(stats["total"] for stats in harness.stats(signals, name))


def descendants(pid):
    return [each for child in harness.children(pid) for each in (child, *descendants(child))]


class Wrapped(harness.WrapperTest):
    engine = "sglang"
    scheduler_title = "sglang::scheduler"
    pause_routes = ("/pause_generation", "/continue_generation")
    one_pass_flags: tuple[str, ...] = ("--chunked-prefill-size", "8192")
    first_tokens = itertools.count(100)

    def launch(self, *server_flags, flags=("--allow-profile",), cores=1):
        self.cores = sorted(os.sched_getaffinity(0))[:cores]
        tools = subprocess.check_output([harness.ROOT / "scripts/venv", "py-spy", "py-spy>=0.4"], text=True).strip()
        env = {
            "PATH": f"{os.environ['PATH']}:{tools}/bin",
            "SGLANG_CPU_OMP_THREADS_BIND": "|".join(map(str, self.cores)),
            "SGLANG_ADMIN_API_KEY": ADMIN_KEY,
            "VLLM_SERVER_DEV_MODE": "1",  # For /pause and /sleep.
        }
        line = subprocess.run(
            [harness.ROOT / "tests/live/launch-line", self.engine], check=True, stdout=subprocess.PIPE
        )
        words = line.stdout.decode().splitlines()
        self.url = f"http://127.0.0.1:{words[-1]}"
        self.state = self.folder / "state.json"
        self.console = self.folder / "console.log"
        log = self.stack.enter_context(self.console.open("w"))
        flags = ["--state-file", self.state, *flags]
        wrapper = harness.Wrapper(
            self.folder, [*words, *server_flags], flags, env, harness.free_port(), stdout=log, stderr=log
        )
        self.wrapper = self.stack.enter_context(wrapper)
        return self.await_signals(
            lambda signals: signals["engine"]["state"] == "up"
            and (self.engine != "sglang" or total(signals, "sglang:generation_tokens_total"))  # Of its warm-up.
        )

    def post(self, route, body):
        with contextlib.closing(http.client.HTTPConnection(self.url.removeprefix("http://"))) as client:
            headers = {"Content-Type": "application/json", "Authorization": f"Bearer {ADMIN_KEY}"}
            client.request("POST", route, json.dumps(body), headers)
            reply = client.getresponse()
            text = reply.read()
            self.assertEqual(reply.status, 200, text)

    def complete(self, prompt_tokens):
        """Returns a future. The prompt is in no cache."""
        first = next(self.first_tokens)
        pool = concurrent.futures.ThreadPoolExecutor(1)
        self.stack.callback(pool.shutdown, wait=False)
        body = {"model": MODEL, "prompt": list(range(first, first + prompt_tokens)), "max_tokens": 2}
        return pool.submit(self.post, "/v1/completions", body)

    def assert_no_alarm(self, signals):
        """The machine that runs this may well be short of cores."""
        self.assertEqual([each for each in signals["incidents"] if each["code"] != "cpu_starved"], [])

    def pass_a_long_prefill(self, prompt_tokens):
        reply, start, seen = self.complete(prompt_tokens), time.monotonic(), set()
        while not concurrent.futures.wait([reply], 0.5).done:
            seen.add(self.wrapper.signals()["engine"]["progress"])
            harness.get(self.wrapper.url + "/ready")  # Raises unless it is 200.
        reply.result()
        print(f"{self.engine}: a prefill of {time.monotonic() - start:.0f} s was seen as {sorted(seen)}")
        self.assertIn("long_step", seen)
        self.assert_no_alarm(self.wrapper.signals())

    def pass_a_pause(self, seconds):
        self.post(self.pause_routes[0], {"mode": "in_place"})
        reply = self.complete(8)
        self.await_signals(lambda signals: signals["engine"]["state"] == "paused")
        time.sleep(seconds)
        self.assertFalse(reply.done())
        self.post(self.pause_routes[1], {})
        reply.result(harness.PATIENCE)
        self.assert_no_alarm(self.await_signals(lambda signals: signals["engine"]["state"] == "up"))

    def stop_the_scheduler(self):
        """A scheduler that stops while it is idle never counts the request that waits for it."""
        scheduler = self.pid_of(self.scheduler_title)
        time.sleep(5)  # For a reading that counts the last request's end.
        os.kill(scheduler, signal.SIGSTOP)
        reply, start = self.complete(8), time.monotonic()
        incident = self.await_incident("stalled", lambda _: True)
        print(f"{self.engine}: a stopped scheduler was an incident after {time.monotonic() - start:.1f} s")
        self.assertIn("stopped", incident["evidence"])
        return scheduler, reply

    def pid_of(self, title):
        (pid,) = (
            pid for pid in descendants(self.wrapper.pid) if Path(f"/proc/{pid}/cmdline").read_text().startswith(title)
        )
        return pid

    def load(self, flags):
        words = [
            harness.STEPSCOPE,
            "bench",
            "--url",
            self.url,
            "--random-range-ratio",
            "1",
            "--output-file",
            os.devnull,
            *flags.split(),
        ]
        client = self.stack.enter_context(subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL))
        self.stack.callback(client.kill)
        return client

    def keep(self):
        """To look at: KEEP_HISTORY=DIR."""
        if folder := os.environ.get("KEEP_HISTORY"):
            shutil.copytree(self.folder / "stepscope/history", Path(folder, type(self).__name__), dirs_exist_ok=True)

    def await_incident(self, code, ready=lambda incident: incident["folder"]):
        def found(signals):
            return [each for each in signals["incidents"] if each["code"] == code and ready(each)]

        return found(self.await_signals(found))[-1]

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


class WrappedSglang(Wrapped):
    def test_load_and_crash(self):
        before = self.launch(*self.one_pass_flags, flags=["--allow-profile", "--stall-after", "5s"])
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

        self.assertEqual(after["incidents"], [])

        self.pass_a_long_prefill(4000)
        self.pass_a_pause(7)

        scheduler, _ = self.stop_the_scheduler()
        self.assertIn(f"(pid {scheduler}) is stopped", self.await_incident("stalled")["evidence"])

        os.kill(scheduler, signal.SIGKILL)
        self.assertNotEqual(self.wrapper.wait(harness.PATIENCE), 0)
        last = json.loads(self.state.read_text())
        self.assertEqual(last["engine"]["state"], "exited")
        self.assertIn("engine_error", [finding["code"] for finding in last["findings"]])
        self.assertIn("exit code -9", last["errors"][0]["message"])
        self.assertIn("dmesg", last["errors"][0]["advice"])
        self.assertGreaterEqual(total(last, name), total(after, name))
        self.assertIn("Likely cause: Subprocess scheduler_0", self.console.read_text())


class SglangAlarms(Wrapped):
    def test_only_a_real_hang_is_an_incident(self):
        self.launch(*self.one_pass_flags, flags=[])
        self.pass_a_long_prefill(5000)
        self.pass_a_pause(15)
        scheduler, reply = self.stop_the_scheduler()
        os.kill(scheduler, signal.SIGCONT)
        reply.result(harness.PATIENCE)
        self.await_incident("stalled", lambda incident: incident["end_ns"])

        self.wrapper.terminate()
        self.wrapper.wait(harness.PATIENCE)
        last = json.loads(self.state.read_text())
        self.assertEqual([each["code"] for each in last["incidents"] if each["code"] != "cpu_starved"], ["stalled"])
        self.assertEqual([each for each in last["findings"] if each["severity"] == "error"], [])


class VllmAlarms(SglangAlarms):
    engine = "vllm"
    scheduler_title = "VLLM::EngineCore"
    pause_routes = ("/pause?mode=keep", "/resume")
    one_pass_flags = ("--max-model-len", "8192", "--max-num-batched-tokens", "8192")


class StoppedRank(Wrapped):
    def test_it_is_named_with_stacks_and_outlives_the_wrapper(self):
        if len(os.sched_getaffinity(0)) < 2:
            self.skipTest("needs two cores")
        self.launch("--tp", "2", cores=2)
        self.load("--num-prompts 400 --max-concurrency 4 --input-len 8 --output-len 400")
        self.await_signals(
            lambda signals: signals["engine"]["running"] == 4 and signals["engine"]["output_tokens_per_second"]
        )
        os.kill(self.pid_of("sglang::scheduler_TP1"), signal.SIGSTOP)
        stopped = time.monotonic()
        self.assertIn("Rank 1 (sglang::scheduler_TP1", self.await_incident("stalled", lambda _: True)["evidence"])
        print(f"named after {time.monotonic() - stopped:.1f} s")
        incident = self.await_incident("stalled")
        print(f"with stacks after {time.monotonic() - stopped:.1f} s")
        processes = json.loads(Path(incident["folder"], "evidence.json").read_text())["processes"]
        self.assertEqual([bool(each["stacks"]) for each in processes if "scheduler" in each["title"]], [True, True])
        harness.until(lambda: incident["folder"] in self.stepscope("history").stdout)
        for pid in [self.wrapper.pid, *descendants(self.wrapper.pid)]:
            os.kill(pid, signal.SIGKILL)
        history = json.loads(self.stepscope("history", "--format", "json").stdout)
        self.assertIn(incident["evidence"], [each["evidence"] for each in history["incidents"]])
        self.keep()


class Starved(Wrapped):
    def test_a_shared_core_is_named_and_the_rise_in_latency_is_captured(self):
        self.launch(flags=["--capture-on-incident"])
        scheduler = self.pid_of("sglang::scheduler")
        for thread in Path(f"/proc/{scheduler}/task").iterdir():
            os.sched_setaffinity(int(thread.name), self.cores)
        self.load("--num-prompts 400 --max-concurrency 2 --input-len 8 --output-len 100")
        time.sleep(45)  # For a baseline.
        self.assertEqual(self.wrapper.signals()["incidents"], [])
        for _ in range(3):  # In sessions of their own, since Linux may share a core between sessions first.
            tenant = self.stack.enter_context(
                subprocess.Popen([sys.executable, "-c", "while True: pass"], start_new_session=True)
            )
            self.stack.callback(tenant.kill)
            os.sched_setaffinity(tenant.pid, self.cores)
        self.assertIn(f"process {scheduler}", self.await_incident("cpu_starved")["evidence"])
        folder = Path(self.await_incident("latency_high")["folder"])
        harness.until((folder / "capture.log").exists)
        (report,) = folder.glob("capture/*/report.json")
        self.assertTrue(json.loads(report.read_text())["traces"][0]["stages"])
        self.assertNotIn("stalled", [each["code"] for each in self.wrapper.signals()["incidents"]])
        self.keep()


class Healthy(Wrapped):
    def test_half_an_hour_raises_nothing(self):
        self.launch()
        loads = [
            "--num-prompts 2 --max-concurrency 1 --input-len 16 --output-len 500",
            "--num-prompts 60 --request-rate 0.7 --input-len 64 --output-len 12",
            "--num-prompts 24 --max-concurrency 8 --input-len 32 --output-len 64",
            "--num-prompts 6 --max-concurrency 2 --input-len 1000 --output-len 16",
            "--num-prompts 32 --input-len 16 --output-len 32",
        ]
        end = time.monotonic() + 1800
        for seed, flags in enumerate(itertools.cycle(loads)):
            self.assertEqual(self.load(f"{flags} --seed {seed}").wait(), 0)
            time.sleep(45 * (seed % 2))
            if time.monotonic() > end:
                break
        self.keep()
        self.assertEqual(self.wrapper.signals()["incidents"], [])


if __name__ == "__main__":
    unittest.main()
