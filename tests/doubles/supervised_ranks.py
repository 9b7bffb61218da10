"""supervised_ranks.py FOLDER COMMAND...: the processes of an engine under rocprofv3, around COMMAND as its server.

On SIGTERM the rank writes its file, which takes a while. The detokenizer dies at once, and the supervisor then kills
the rank, as SGLang's does. The tracker ignores SIGTERM and ends with its parent, as Python's does.
"""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path


def start(on_sigterm):
    """Forks a process that lives until its parent ends. Returns its pid once it has set its handler."""
    ready, tell = os.pipe()
    lifeline, parents_end = os.pipe()
    if pid := os.fork():
        os.read(ready, 1)
        return pid
    os.close(parents_end)
    signal.signal(signal.SIGTERM, on_sigterm)
    os.write(tell, b"!")
    os.read(lifeline, 1)
    os._exit(0)


def write_capture(*_):
    time.sleep(0.5)
    if capture := os.environ.get("CAPTURE"):
        shutil.copyfile(capture, Path(sys.argv[1], f"{os.getpid()}_results.db"))
    os._exit(0)


start(signal.SIG_IGN)
detokenizer = start(signal.SIG_DFL)
rank = start(write_capture)
server = subprocess.Popen(sys.argv[2:])
signal.signal(signal.SIGTERM, lambda *_: None)
os.waitpid(detokenizer, 0)
os.kill(rank, signal.SIGKILL)
server.wait()
