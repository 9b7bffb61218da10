"""scripts/check_layout.py refuses each kind of break of the rule, on a tree of its own."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "scripts/check_layout.py"


def check(files):
    with tempfile.TemporaryDirectory() as folder:
        for name, text in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_text(text)
        return subprocess.run([sys.executable, SCRIPT, folder], capture_output=True, text=True)


class Layout(unittest.TestCase):
    def test_an_area_may_include_those_below_it(self):
        result = check({"analysis/diff/a.cc": '#include "trace/model/trace.h"\n// Never to stderr.'})
        self.assertEqual((result.returncode, result.stderr), (0, ""))

    def test_each_break_is_named(self):
        cycle = {"base/io/a.h": '#include "base/net/b.h"', "base/net/b.h": '#include "base/io/a.h"'}
        for files, words in [
            ({"trace/model/a.h": '#include "analysis/diff/diff.h"'}, "a.h:1: includes analysis/diff/diff.h"),
            ({"serving/profile/a.cc": '#include "trace/model/trace.h"'}, "serving may include only"),
            ({"monitor/inject/a.cc": '#include "base/core/json.h"'}, "the injected library"),
            ({"analysis/diff/a.cc": '#include "trace/kineto/reader.h"'}, "through trace/formats"),
            ({"analysis/diff/a.cc": 'std::fputs("x", stderr);'}, "only app/cli prints"),
            ({"tools/new/a.cc": ""}, "the areas are"),
            (cycle, "include each other"),
        ]:
            with self.subTest(words):
                result = check(files)
                self.assertEqual(result.returncode, 1)
                self.assertIn(words, result.stderr)
