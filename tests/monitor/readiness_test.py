"""/ready and the alarms, with real processes, sockets and signals."""

import json
import os
import signal
import socket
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


if __name__ == "__main__":
    unittest.main()
