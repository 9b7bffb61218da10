#!/usr/bin/env python3
"""nsys or rocprofv3, by the name that it is run under. It notes its arguments, and its capture is a copy of CAPTURE."""

import json
import os
import shutil
import sys
from pathlib import Path

words = sys.argv[1:]
with open(os.environ["JOURNAL"], "a") as journal:
    journal.write(json.dumps({"tool": words, "ranges": os.environ.get("SGLANG_ENABLE_NVTX_FORWARD")}) + "\n")


def write(path):
    if capture := os.environ.get("CAPTURE"):
        shutil.copyfile(capture, path)


if Path(sys.argv[0]).name == "rocprofv3":
    supervisor = [sys.executable, "-S", str(Path(__file__).resolve().with_name("supervised_ranks.py"))]
    os.execv(sys.executable, [*supervisor, words[words.index("-d") + 1], *words[words.index("--") + 1 :]])
else:
    if "-o" in words:
        write(words[words.index("-o") + 1].replace("%%", "%") + ".nsys-rep")
    if words[0] in ("profile", "launch"):
        command = words[words.index(os.environ["PYTHON"]) :]
        os.execv(command[0], command)
