"""Runs the program against mock engines, each test in a folder of its own."""

import gzip
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import unittest
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
STEPSCOPE = os.path.abspath(os.environ.get("STEPSCOPE", ROOT / "build/release/bin/stepscope"))
GSM8K = Path(os.environ.get("STEPSCOPE_DATA", ROOT / "../shared/data")).resolve() / "gsm8k/test.jsonl"
PATIENCE_S = 120


def wait_for(condition):
    deadline = time.monotonic() + PATIENCE_S
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def steps_in(path):
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [event["name"] for event in json.loads(content)["traceEvents"] if event.get("cat") == "user_annotation"]


def is_running(pid):
    return Path(f"/proc/{pid}").exists()


class EngineTest(unittest.TestCase):
    python = [sys.executable, "-S"]
    patience_s = PATIENCE_S

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.home = Path(folder.name)
        self.journal = self.home / "journal"
        self.journal.touch()
        self.environment = {name: value for name, value in os.environ.items() if "API_KEY" not in name}
        self.environment |= {"TMPDIR": folder.name, "XDG_CACHE_HOME": folder.name, "PYTHONDONTWRITEBYTECODE": "1"}

    def reserve_port(self):
        """Bound but not listening: no other test is given the port, and a server can still take it."""
        holder = socket.socket()
        self.addCleanup(holder.close)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        return holder.getsockname()[1]

    def command(self, program, *flags, port=None):
        link = self.home / program
        if not link.exists():
            link.symlink_to(ROOT / "tests/doubles/engine.py")
        port = self.reserve_port() if port is None else port
        return [*self.python, link, "serve", "--port", port, "--journal", self.journal, *flags]

    def serve(self, program, *flags):
        """Starts a mock engine that the program does not own, and returns its URL."""
        known = len(self.noted("port"))
        words = map(str, self.command(program, *flags, port=0))
        self.server = subprocess.Popen(
            words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=self.environment
        )
        self.addCleanup(self.server.wait)
        self.addCleanup(self.server.kill)
        return f"http://127.0.0.1:{wait_for(lambda: self.noted('port')[known:])[0]}"

    def start(self, *arguments):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        program = subprocess.Popen(
            [STEPSCOPE, *map(str, arguments)], cwd=self.home, env=self.environment, text=True, **pipes
        )
        self.addCleanup(program.__exit__, None, None, None)
        self.addCleanup(program.kill)
        return program

    def finish(self, program, status=0, says=()):
        """Returns its standard output."""
        out, self.err = program.communicate(timeout=self.patience_s)
        self.assertEqual(program.returncode, status, out + self.err)
        for part in says:
            self.assertIn(part, self.err)
        return out

    def stepscope(self, *arguments, status=0, says=()):
        return self.finish(self.start(*arguments), status, says)

    def entries(self):
        return [json.loads(line) for line in self.journal.read_text().split("\n")[:-1]]

    def noted(self, field):
        return [entry[field] for entry in self.entries() if field in entry]

    def bodies(self, path):
        return [entry.get("body") for entry in self.entries() if entry.get("path") == path]

    def run_folder(self):
        (manifest,) = self.home.rglob("manifest.json")
        return manifest.parent

    def manifest(self):
        return json.loads((self.run_folder() / "manifest.json").read_text())

    def traces(self, inside="."):
        return sorted((self.run_folder() / inside).glob("*trace*"))

    def is_armed(self, url):
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url + "/armed") as answer:
            return json.load(answer)["armed"]

    def assert_no_process_left(self):
        self.assertTrue(self.noted("pid"))
        self.assertEqual([pid for pid in self.noted("pid") if is_running(pid)], [])

    def write_problems(self, count):
        path = self.home / "problems.jsonl"
        rows = ({"question": f"What is 0 - {n}.5?", "answer": f"It is less.\n#### -{n}.5"} for n in range(count))
        path.write_text("".join(json.dumps(row) + "\n" for row in rows))
        return path
