"""What a wrapped engine's user sees at /signals, in `top`, and after a crash."""

import http.client
import json
import os
import pathlib
import pty
import signal
import socket
import subprocess
import termios
import unittest
import urllib.error

from harness import ONE_STEP, PATIENCE, STEPSCOPE, WrapperTest, children, get, stats, until

STANDIN = pathlib.Path(STEPSCOPE).with_name("standin_engine")
MOCKS = STANDIN.parents[1] / "lib/standin"
CUDA = next((major for major in (13, 12) if (MOCKS / f"cuda{major}/libcuda.so.1").exists()), None)

FAKE_SGLANG = r"""#!/bin/sh
echo "$@"
read line
cat >&2 <<END
[2026-01-02 03:04:06 TP1] Scheduler hit an exception: Traceback (most recent call last):
  File "scheduler.py", line 10, in run
torch.OutOfMemoryError: CUDA out of memory, with $*
[2026-01-02 03:04:06] Received sigquit from a child process.
END
kill -KILL $$
"""


def source(signals, name):
    return next(source for source in signals["sources"] if source["name"] == name)


def frames(signals, name):
    return {frame["name"]: frame for series in stats(signals, name) for frame in series["frames"]}


class Endpoint(WrapperTest):
    def test_an_engine_from_start_to_crash(self):
        site = self.site("sglang:num_queue_reqs 3\nsglang:generation_tokens_total 70\n")
        engine = self.folder / "sglang"
        engine.write_text(FAKE_SGLANG)
        engine.chmod(0o755)
        saved = self.folder / "last.json"
        command = [engine, "serve", "--port", site.port, "--api-key", "a-test-key-123"]
        run = self.wrap(command, "--linger", "--state-file", saved, env={"GRAPHSIGNAL_TAG_TEAM": "ads"})
        self.assertTrue(run.stdout.readline().endswith(b" --enable-metrics\n"))

        live = run.await_signals(
            lambda s: s["engine"]["waiting"] == 3 and s["engine"]["state"] == "up" and stats(s, "process_threads")
        )
        self.assertEqual(live["context"]["team"], "ads")
        self.assertEqual({path for path, *_ in site.requests}, {"/metrics", "/ready"})
        self.assertIn("sglang:generation_tokens_total 70\n", get(run.url + "/metrics"))
        self.assertIn("SGLang on ", self.stepscope("top", "--once", "--url", run.url).stdout)

        run.stdin.write(b"\n")
        until(saved.exists)
        for last in (run.signals(), json.loads(saved.read_text())):
            self.assertEqual(last["engine"]["exit"]["signal"], 9)
            self.assertEqual([error["class"] for error in last["errors"]], ["gpu_oom", "engine", "engine"])
            self.assertEqual(last["findings"][0]["title"], "The engine crashed")
            self.assertEqual(last["engine"]["waiting"], 3)
            self.assertNotIn("a-test-key-123", json.dumps(last))
        self.assertIn('File "scheduler.py"', self.stepscope("top", saved).stdout)
        run.terminate()
        self.assertEqual(run.wait(PATIENCE), -9)
        self.assertEqual(self.stepscope("top", "--once", "--url", self.site("{}").url).returncode, 2)

    def test_the_token_guards_all_but_health(self):
        secret = {"GRAPHSIGNAL_LISTEN_TOKEN": "a-test-token"}
        run = self.wrap(["cat"], env=secret)
        self.assertEqual(json.loads(get(run.url + "/health")), {"status": "ok"})
        with self.assertRaisesRegex(urllib.error.HTTPError, "401"):
            run.signals()
        self.assertIn("STEPSCOPE_LISTEN_TOKEN", self.stepscope("top", "--url", run.url).stderr)
        self.assertEqual(self.stepscope("top", "--url", run.url, env=secret).returncode, 0)

    def test_each_bad_request_gets_its_status(self):
        run = self.wrap(["cat"], env={"STEPSCOPE_LISTEN_TOKEN": "a-test-token"})
        address = ("127.0.0.1", int(run.url.rsplit(":", 1)[1]))

        def status(line, header="authorization: bearer a-test-token"):
            with socket.create_connection(address, PATIENCE) as client:
                client.sendall(f"{line} HTTP/1.1\r\n{header}\r\n\r\n".encode())
                with http.client.HTTPResponse(client) as response:
                    response.begin()
                    return response.status

        for line, expected in (
            ("GET /signals?window=60s", 200),
            ("HEAD /signals", 200),
            ("GET /signals?window=soon", 400),
            ("GET /signals?window=2h", 400),
            ("GET /nothing", 404),
            ("POST /signals", 405),
            ("nonsense", 400),
        ):
            self.assertEqual(status(line), expected, line)
        for header in ("Accept: */*", "Authorization: Bearer a-test-toke", "Authorization: Bearer a-test-tokens"):
            self.assertEqual(status("GET /metrics", header), 401, header)
        for host in ("localhost:1", "[::1]:1", "127.0.0.1"):
            self.assertEqual(status("GET /health", f"Host: {host}"), 200, host)
        for host in ("example.test", "127.0.0.1.example.test", "localhost:1@x", "[", "localhost\r\nHost: example.test"):
            self.assertEqual(status("GET /health", f"Host: {host}"), 403, host)

    def test_otlp_is_sent_as_protobuf_with_the_users_headers(self):
        collector = self.site()
        flags = ["--otlp-endpoint", collector.url, "--otlp-interval", "50ms"]
        self.wrap(["cat"], *flags, env={"OTEL_EXPORTER_OTLP_HEADERS": "X-Team=a%20b"})
        path, headers, *_ = until(lambda: collector.requests)[0]
        self.assertEqual(path, "/v1/metrics")
        self.assertEqual((headers.get_all("Content-Type"), headers["X-Team"]), (["application/x-protobuf"], "a b"))

    def test_otlp_waits_as_long_as_the_collector_asks(self):
        collector = self.site()
        collector.status, collector.headers = 429, {"Retry-After": "3600"}
        run = self.wrap(["cat"], "--otlp-endpoint", collector.url, "--otlp-interval", "50ms")
        first = run.await_signals(lambda s: "429" in json.dumps(s["sources"]))
        run.await_signals(lambda s: s["payload_ns"] - first["payload_ns"] > 5e8)
        self.assertEqual(len(collector.requests), 1)

    def test_points_that_a_collector_rejects_show(self):
        collector = self.site()
        collector.reply = b"\x0a\x0b\x08\x64\x12\x07too old"
        run = self.wrap(["cat"], "--otlp-endpoint", collector.url, "--otlp-interval", "50ms")
        sent = run.await_signals(lambda s: "too old" in json.dumps(s["sources"]))
        self.assertIn("100 data points", source(sent, "otlp")["reason"])
        self.assertNotEqual(source(sent, "otlp")["state"], "ok")

    def test_a_key_in_a_label_is_not_served(self):
        site = self.site('sglang:num_queue_reqs{api_key="s3cret",model="https://u:s3cret@h/m"} 3\n')
        engine = self.folder / "sglang"
        engine.write_text("#!/bin/sh\nread line\n")
        engine.chmod(0o755)
        run = self.wrap([engine, "serve", "--port", site.port])
        signals = run.await_signals(lambda s: s["engine"]["waiting"] == 3)
        self.assertNotIn("s3cret", json.dumps(signals) + get(run.url + "/metrics"))

    def test_the_last_error_survives_a_flood_and_the_loss_is_reported(self):
        flood = "read line; yes 'INFO 01-02 03:04:05 [a.py:1] all is well' | head -c 30000000"
        run = self.wrap(
            f"{flood}; echo; echo 'RuntimeError: CUDA error: boom'; exit 1", "--linger", stdout=subprocess.DEVNULL
        )
        monitor = until(lambda: [pid for pid in children(run.pid) if os.readlink(f"/proc/{pid}/exe") == STEPSCOPE])[0]
        os.kill(monitor, signal.SIGSTOP)
        run.stdin.write(b"\n")
        until(lambda: children(run.pid) == [monitor])
        os.kill(monitor, signal.SIGCONT)
        last = run.await_signals(lambda s: s["engine"]["exit"])
        self.assertIn("boom", last["errors"][0]["message"])
        self.assertNotEqual(source(last, "console")["state"], "ok")

    def test_an_exit_with_0_after_a_workers_death_is_a_crash(self):
        run = self.wrap("echo 'ERROR 01-02 03:04:05 [a.py:1] Worker proc VllmWorker-1 died unexpectedly'")
        self.assertIn(b"VllmWorker-1 died", run.stderr.read())
        self.assertEqual(run.wait(PATIENCE), 0)

    def test_idle_and_endless_clients_lock_nobody_out(self):
        run = self.wrap(["cat"])
        address = ("127.0.0.1", int(run.url.rsplit(":", 1)[1]))
        idle = [self.stack.enter_context(socket.create_connection(address, PATIENCE)) for _ in range(100)]
        idle[-1].sendall(b"GET /" + b"x" * 50_000)
        self.assertIn(b" 414 ", idle[-1].recv(100))
        idle[-2].sendall(b"GET / HTTP/1.1\r\nCookie: " + b"x" * 50_000)
        self.assertIn(b" 431 ", idle[-2].recv(100))
        self.assertEqual(run.signals()["schema"], "stepscope.signals/1")
        self.assertEqual(idle[0].recv(1), b"")

    def test_top_restores_the_terminal(self):
        run = self.wrap(["cat"])
        keyboard, terminal = pty.openpty()
        self.addCleanup(os.close, keyboard)
        self.addCleanup(os.close, terminal)
        mode = termios.tcgetattr(terminal)
        with subprocess.Popen([STEPSCOPE, "top", "--url", run.url], stdin=terminal, stdout=terminal) as top:
            screen = bytearray()
            until(lambda: screen.extend(os.read(keyboard, 65536)) or b"q quits" in screen)
            os.write(keyboard, b"q")
            until(lambda: screen.extend(os.read(keyboard, 65536)) or b"\x1b[?1049l" in screen)
        self.assertEqual((top.returncode, termios.tcgetattr(terminal)), (0, mode))

    def test_no_inject_leaves_the_environment_alone(self):
        self.assertNotIn(b"INJECTION", self.wrap(["env"], "--no-inject").communicate(timeout=PATIENCE)[0])
        self.assertIn(b"CUDA_INJECTION64_PATH", self.wrap(["env"]).communicate(timeout=PATIENCE)[0])


@unittest.skipUnless(CUDA, "needs NVIDIA's headers: run scripts/cupti, then cmake again")
class StandInGpu(WrapperTest):
    def run_one_step(self, *flags):
        run = self.wrap([STANDIN], *flags, env={"RANK": "3", "STEPSCOPE_SNAPSHOT_INTERVAL_MS": "20"})
        run.stdin.write(f"cuda {CUDA}\ninit{ONE_STEP}".encode())
        return run, run.await_signals(lambda signals: [one["total"] for one in stats(signals, "cuda_records")] == [3])

    def test_graph_mode_times_replays_and_says_what_they_hold(self):
        _, signals = self.run_one_step()
        self.assertEqual(
            list(frames(signals, "cuda_kernels_nanoseconds").values()),
            [
                {
                    "name": "_Z15rms_norm_kernelPf",
                    "label": "rms_norm_kernel",
                    "category": "norm",
                    "value": 1000,
                    "samples": 1,
                }
            ],
        )
        (graph,) = frames(signals, "cuda_graphs_nanoseconds").values()
        self.assertEqual((graph["value"], graph["label"]), (400, "1 kernel: 1 attention"))
        self.assertEqual(signals["graphs"][0]["nodes"][0]["name"], "flash_fwd_kernel")
        self.assertEqual(stats(signals, "cuda_memcpy_bytes")[0]["total"], 4096)
        self.assertEqual(signals["collectors"][0]["rank"], 3)

    def test_node_mode_times_the_kernels_inside(self):
        _, signals = self.run_one_step("--cuda-graph-trace", "node")
        self.assertEqual(frames(signals, "cuda_kernels_nanoseconds")["flash_fwd_kernel"]["value"], 400)
        self.assertEqual(stats(signals, "cuda_graphs_nanoseconds"), [{"frames": []}])
        self.assertEqual(stats(signals, "cuda_graph_trace_mode"), [{"value": 1}])

    def test_a_lease_makes_it_yield_until_the_holder_is_gone(self):
        run, _ = self.run_one_step()
        with socket.socket(socket.AF_UNIX) as lease:
            lease.connect(str(until(lambda: next(self.folder.glob("*.sock"), None))))
            self.assertEqual(lease.recv(100), b"\n")
            run.await_signals(lambda signals: signals["collectors"][0]["state"] == "yielded")
        run.await_signals(lambda signals: signals["collectors"][0]["state"] == "collecting")
