"""What the GPU checks recorded on a real H200, and the archive in which they return their results."""

import os
import random
import tarfile
import tempfile
import unittest
from pathlib import Path

import pairs
import results

ROOT = Path(__file__).resolve().parents[2]
STEPSCOPE = os.environ.get("STEPSCOPE", ROOT / "build/release/bin/stepscope")


class RecordedGpuTest(unittest.TestCase):
    def test_predicted_savings_agree_with_what_the_h200_gained(self):
        for fault in pairs.FAULTS:
            outcome = pairs.judge(STEPSCOPE, fault, ROOT / "tests/data/h200" / fault)
            self.assertTrue(outcome["agrees"], f"{fault}: {outcome}")

    def test_the_archive_stays_under_16_mib_and_keeps_the_report_and_the_end_of_the_log(self):
        with tempfile.TemporaryDirectory() as home:
            folder, archive = Path(home, "results"), Path(home, "results.tar.gz")
            folder.mkdir()
            noise = random.Random(1).randbytes
            files = {"report.json": b"{}", "log.txt": noise(20 << 20) + b"the end", "a.bin": noise(8 << 20)}
            for name, content in (files | {"b.bin": noise(9 << 20)}).items():
                (folder / name).write_bytes(content)
            self.assertEqual(results.pack(folder, archive), ["results/b.bin"])
            self.assertLess(archive.stat().st_size, 16 << 20)
            with tarfile.open(archive) as tar:
                self.assertEqual(tar.getnames(), [f"results/{name}" for name in files])
                self.assertTrue(tar.extractfile("results/log.txt").read().endswith(b"the end"))
