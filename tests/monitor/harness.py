"""Starts `stepscope run` and stand-in servers for the tests, checks and benchmarks. Every port is our own."""

import contextlib
import http.server
import json
import os
import pathlib
import re
import signal
import socket
import subprocess
import tempfile
import threading
import time
import unittest
import urllib.request

ROOT = pathlib.Path(__file__).resolve().parents[2]
STEPSCOPE = str(pathlib.Path(os.environ.get("STEPSCOPE", ROOT / "build/release/bin/stepscope")).resolve())
PATIENCE = 120  # Seconds. Only a failure takes this long.
# A script for the stand-in engine.
ONE_STEP = """
kernel 0 1000 2000 _Z15rms_norm_kernelPf
copy 0 2500 2600 1 4096
node 1 kernel 1 flash_fwd_kernel
instantiate 1
launch 1
kernel 0 10000 10400 flash_fwd_kernel
end
flush
"""
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(url, headers=None):
    with _OPENER.open(urllib.request.Request(url, headers=headers or {}), timeout=PATIENCE) as reply:
        return reply.read().decode()


def until(probe):
    """The first true result of probe(), which may fail to connect meanwhile."""
    deadline = time.monotonic() + PATIENCE
    while time.monotonic() < deadline:
        with contextlib.suppress(OSError):
            if result := probe():
                return result
        time.sleep(0.03)
    raise AssertionError("the condition never came true")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def stats(signals, name):
    return [series["stats"] for series in signals["metrics"] if series["name"] == name]


def children(pid):
    return [int(child) for child in pathlib.Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


class Site(http.server.ThreadingHTTPServer):
    """Answers every GET with `page` and every POST with `status`, and notes what it is sent."""

    reply = b""
    headers = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.answer(200, self.server.page.encode())

        def do_POST(self):
            self.answer(self.server.status, self.server.reply)

        def answer(self, status, body):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.server.requests.append((self.path, self.headers, sent, status))
            with contextlib.suppress(ConnectionError):
                self.send_response(status)
                for name, value in {"Content-Length": str(len(body)), **self.server.headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    def __init__(self, page=""):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.page, self.status, self.requests = page, 200, []
        self.port = str(self.server_address[1])
        self.url = f"http://127.0.0.1:{self.port}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Wrapper(subprocess.Popen):
    """`stepscope run` on a free port, in a process group of its own, with pipes unless told otherwise."""

    def __init__(self, folder, command, flags=(), env=None, port=0, **streams):
        streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **streams}
        super().__init__(
            [STEPSCOPE, "run", "--listen-port", str(port), *flags, "--", *command],
            env={**os.environ, "STEPSCOPE_RUNTIME_DIR": str(folder), "XDG_STATE_HOME": str(folder), **(env or {})},
            bufsize=0,
            start_new_session=True,
            **streams,
        )
        self.url = (
            f"http://127.0.0.1:{port}" if port else re.search(r"http://[\d.:]+", self.stderr.readline().decode())[0]
        )

    def signals(self, query=""):
        return json.loads(get(f"{self.url}/signals{query}"))

    def await_signals(self, ready):
        return until(lambda: (signals := self.signals()) and ready(signals) and signals)

    def __exit__(self, *error):
        if self.poll() is None:
            os.killpg(self.pid, signal.SIGKILL)
        super().__exit__(*error)


class WrapperTest(unittest.TestCase):
    def setUp(self):
        self.stack = contextlib.ExitStack()
        self.addCleanup(self.stack.close)
        self.folder = pathlib.Path(self.stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))

    def wrap(self, command, *flags, **options):
        """A command that is a string is a shell script."""
        words = ["sh", "-c", command] if isinstance(command, str) else command
        return self.stack.enter_context(Wrapper(self.folder, words, ["--interval", "100ms", *flags], **options))

    def site(self, page=""):
        return self.stack.enter_context(Site(page))

    def stepscope(self, *arguments, env=None):
        environment = {
            **os.environ,
            "STEPSCOPE_RUNTIME_DIR": str(self.folder),
            "XDG_STATE_HOME": str(self.folder),
            **(env or {}),
        }
        return subprocess.run(
            [STEPSCOPE, *map(str, arguments)], capture_output=True, text=True, env=environment, timeout=PATIENCE
        )
