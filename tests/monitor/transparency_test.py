"""The engine cannot tell that it is wrapped, and nor can whoever started it."""

import fcntl
import os
import pathlib
import pty
import signal
import socket
import subprocess
import sys
import termios

from harness import PATIENCE, WrapperTest, children, free_port, until

REPORT_SIGNALS = """
import signal
wanted = {signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGTERM:
    print(number.name, flush=True)
print("bye", flush=True)
raise SystemExit(5)
"""


def is_running(pid):
    try:
        return ") Z " not in pathlib.Path(f"/proc/{pid}/stat").read_text()
    except OSError:
        return False


class Transparency(WrapperTest):
    def test_bytes_and_status_pass_unchanged(self):
        data = os.urandom(3_000_000)
        run = self.wrap(r"cat; printf 'no newline\377' >&2; exit 0", port=free_port())
        self.assertEqual(run.communicate(data, PATIENCE), (data, b"no newline\xff"))
        self.assertEqual(self.wrap("exit 42").wait(PATIENCE), 42)
        self.assertEqual(self.wrap("ulimit -c 0; kill -SEGV $$").wait(PATIENCE), -signal.SIGSEGV)

    def test_merged_streams_keep_their_order(self):
        run = self.wrap(
            "for i in $(seq 300); do echo $i; echo $i >&2; done", port=free_port(), stderr=subprocess.STDOUT
        )
        self.assertEqual(run.communicate(timeout=PATIENCE)[0].split(), [b"%d" % (i // 2) for i in range(2, 602)])

    def test_the_engine_inherits_no_descriptor_or_blocked_signal(self):
        for command in (["ls", "/proc/self/fd"], ["grep", "-E", "Sig(Blk|Ign)", "/proc/self/status"]):
            self.assertEqual(self.wrap(command).communicate(timeout=PATIENCE)[0], subprocess.check_output(command))

    def test_signals_are_forwarded_and_a_requested_stop_is_no_crash(self):
        run = self.wrap([sys.executable, "-c", REPORT_SIGNALS], "--linger")
        run.stdout.readline()
        for number in (signal.SIGUSR1, signal.SIGHUP, signal.SIGINT):
            run.send_signal(number)
            self.assertEqual(run.stdout.readline().decode().strip(), number.name)
        run.terminate()
        self.assertEqual(run.communicate(timeout=PATIENCE), (b"bye\n", b""))
        self.assertEqual(run.returncode, 5)

    def test_a_terminal_stays_a_terminal_and_ctrl_c_arrives_once(self):
        keyboard, terminal = pty.openpty()
        self.addCleanup(os.close, keyboard)
        run = self.wrap(
            [sys.executable, "-c", "import os; print(os.isatty(1), os.isatty(2))" + REPORT_SIGNALS],
            port=free_port(),
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
            **dict.fromkeys(("stdin", "stdout", "stderr"), terminal),
        )
        os.close(terminal)
        screen = bytearray()
        until(lambda: screen.extend(os.read(keyboard, 4096)) or b"ready\r\n" in screen)
        os.write(keyboard, b"\x03")
        until(lambda: screen.extend(os.read(keyboard, 4096)) or b"SIGINT\r\n" in screen)
        run.terminate()
        until(lambda: screen.extend(os.read(keyboard, 4096)) or b"bye" in screen)
        self.assertIn(b"True True\r\nready\r\n", screen)
        self.assertEqual(screen.count(b"SIGINT"), 1)

    def test_a_stalled_reader_blocks_neither_signals_nor_the_endpoint(self):
        run = self.wrap("yes & echo ERROR:root:still heard >&2; wait")
        run.await_signals(lambda signals: signals["errors"])
        run.terminate()
        self.assertEqual(run.wait(PATIENCE), -signal.SIGTERM)

    def test_a_reader_that_leaves_ends_the_writer(self):
        run = self.wrap(["yes"])
        run.stdout.close()
        self.assertEqual(run.wait(PATIENCE), -signal.SIGPIPE)

    def test_the_engine_outlives_a_hung_and_then_dead_monitor(self):
        run = self.wrap("read a; head -c 20000000 /dev/zero; read b; echo alive; exit 9")
        engine = run.signals()["engine"]["pid"]
        (monitor,) = set(children(run.pid)) - {engine}
        os.kill(monitor, signal.SIGSTOP)
        run.stdin.write(b"\n")
        received = 0
        while received < 20_000_000:
            received += len(run.stdout.read(1 << 20))
        os.kill(monitor, signal.SIGKILL)
        self.assertIn(b"the engine runs on", run.stderr.readline())
        self.assertEqual(run.communicate(b"\n", PATIENCE)[0], b"alive\n")
        self.assertEqual(run.returncode, 9)

    def test_sigkill_leaves_nothing_behind_but_the_last_state_and_the_history(self):
        run = self.wrap(["sleep", "600"])
        run.signals()
        started = children(run.pid)
        run.kill()
        until(lambda: not any(map(is_running, started)))
        self.assertEqual(sorted(path.suffix or path.name for path in self.folder.iterdir()), [".json", "stepscope"])

    def test_a_process_that_outlives_the_engine_can_still_write(self):
        run = self.wrap("exec 3<&0; (read line <&3; echo late) & exit 0")
        self.assertEqual(run.wait(PATIENCE), 0)
        self.assertEqual(run.communicate(b"\n", PATIENCE)[0], b"late\n")

    def test_mistakes_are_refused_before_the_engine_starts(self):
        busy = self.stack.enter_context(socket.create_server(("127.0.0.1", 0), reuse_port=True))
        for flags, status, words in (
            (["--listen-port", busy.getsockname()[1]], 3, "--listen-port"),
            (["--listen-port", 0, "--listen-host", "0.0.0.0"], 2, "STEPSCOPE_LISTEN_TOKEN"),
            (["--listen-port", 0, "--linger", "soon"], 2, "not a duration"),
            (["--listen-port", 0, "--state-file", self.folder / "no/such.json"], 3, "cannot write"),
            (["--listen-port", 0, "--lingre"], 2, "--lingre"),
        ):
            result = self.stepscope("run", *flags, "--", "echo", "started")
            self.assertEqual((result.returncode, result.stdout), (status, ""), flags)
            self.assertIn(words, result.stderr)
        result = self.stepscope("run", "--listen-port", 0, "--", "no-such-engine")
        self.assertEqual(result.returncode, 127)
        self.assertIn("cannot run no-such-engine", result.stderr)

    def test_the_dashes_may_be_left_out(self):
        result = self.stepscope("run", "--listen-port", 0, "echo", "--linger", "top", "-h", "--", "x")
        self.assertEqual(result.stdout, "--linger top -h -- x\n")
