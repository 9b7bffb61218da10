"""/ready and the alarms, with real processes, sockets and signals."""

import contextlib
import json
import os
import signal
import socket
import sqlite3
import sys
import unittest
import urllib.error

from harness import PATIENCE, WrapperTest, free_port, get, until

# A launch script. Each line of input opens or closes the port of a vLLM whose gauges stay 0 and that answers no POST.
# After SIGTERM it closes the port and waits for one more line.
SCRIPT = """
import http.server, signal, subprocess, sys, threading
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"vllm:num_requests_running 0\\nvllm:generation_tokens_total 5\\n")
    def do_POST(self):
        threading.Event().wait()
    def log_message(self, *_):
        pass
def close(*_):
    server.shutdown()
    server.server_close()
signal.signal(signal.SIGTERM, close)
core = subprocess.Popen(["sleep", "600"])
print(core.pid, flush=True)
for line in sys.stdin:
    if line == "open\\n":
        server = http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    elif line == "close\\n":
        close()
core.kill()
"""

# A llama-server on the Unix socket of --host. With --api-prefix, its metrics have moved and need a key.
ON_A_SOCKET = """
import http.server, socketserver, sys
guarded = "--api-prefix" in sys.argv
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        allowed = self.path.startswith("/llm/") and self.headers["Authorization"] == "Bearer Open5esame"
        self.send_response(200 if allowed or not guarded else 401)
        self.end_headers()
        self.wfile.write(b"llamacpp:requests_processing 2\\n")
    def log_message(self, *_):
        pass
print("error: Open5esame has expired", flush=True)
socketserver.UnixStreamServer(sys.argv[2], Handler).serve_forever()
"""


class Readiness(WrapperTest):
    def setUp(self):
        super().setUp()
        self.port = free_port()
        self.saved = self.folder / "last.json"
        flags = ["--metrics-port", str(self.port), "--stall-after", "1s", "--state-file", self.saved]
        self.wrapper = self.wrap([sys.executable, "-c", SCRIPT, str(self.port)], *flags)
        self.core = int(self.wrapper.stdout.readline())

    def ready(self):
        try:
            return 200, json.loads(get(self.wrapper.url + "/ready"))["status"]
        except urllib.error.HTTPError as refusal:
            return refusal.code, json.load(refusal)["status"]

    def open_port(self):
        self.wrapper.stdin.write(b"open\n")
        until(lambda: self.ready() == (200, "ok"))

    def await_finding(self, code):
        self.wrapper.await_signals(lambda signals: code in [each["code"] for each in signals["findings"]])

    def test_behind_a_script_it_follows_the_port(self):
        self.assertEqual(self.ready(), (503, "starting"))
        self.open_port()
        self.wrapper.stdin.write(b"close\n")
        self.await_finding("engine_down")
        self.assertEqual(self.ready(), (503, "down"))
        self.open_port()

    def test_a_stop_that_we_forwarded_is_no_incident(self):
        self.open_port()
        self.wrapper.terminate()
        until(lambda: self.ready() == (503, "down"))
        self.wrapper.stdin.close()
        self.assertEqual(self.wrapper.wait(PATIENCE), 0)
        last = json.loads(self.saved.read_text())
        self.assertEqual((last["findings"], last["incidents"]), ([], []))

    def test_a_request_that_no_gauge_shows_is_seen_by_its_connection(self):
        self.open_port()
        client = self.stack.enter_context(socket.create_connection(("127.0.0.1", self.port), PATIENCE))
        client.sendall(b"POST /v1/completions HTTP/1.1\r\nContent-Length: 2\r\n\r\n{}")
        self.await_finding("no_progress")
        self.assertEqual(self.ready(), (200, "ok"))
        os.kill(self.core, signal.SIGSTOP)
        self.await_finding("stalled")
        self.assertEqual(self.ready(), (503, "stalled"))


class OtherListeners(WrapperTest):
    def llama_server(self, *flags):
        program = self.folder / "llama-server"
        program.write_text(f"#!{sys.executable}{ON_A_SOCKET}")
        program.chmod(0o700)
        return self.wrap([program, "--host", self.folder / "l.sock", *flags])

    def test_a_unix_socket_is_watched(self):
        wrapper = self.llama_server()
        wrapper.await_signals(lambda signals: signals["engine"]["running"] == 2)
        self.assertIn("ok", until(lambda: get(wrapper.url + "/ready")))

    def test_a_prefix_and_a_file_of_keys_are_used(self):
        (self.folder / "keys").write_text("\nOpen5esame\n")
        wrapper = self.llama_server("--api-prefix", "/llm", "--api-key-file", self.folder / "keys")
        signals = wrapper.await_signals(lambda signals: signals["engine"]["running"] == 2 and signals["errors"])
        self.assertNotIn("Open5esame", json.dumps(signals))


class LockedHistory(WrapperTest):
    def test_an_end_that_cannot_be_recorded_is_reported(self):
        wrapper = self.wrap("read line; exit 3", "--history-dir", self.folder / "h")
        until(lambda: self.stepscope("history", self.folder / "h").returncode == 0)
        reader = self.stack.enter_context(contextlib.closing(sqlite3.connect(self.folder / "h/history.db", PATIENCE)))
        reader.execute("BEGIN EXCLUSIVE")
        self.assertRegex(wrapper.communicate(b"\n", PATIENCE)[1].decode(), "warning: .*history.*locked")


if __name__ == "__main__":
    unittest.main()
