"""The real nsys, without a GPU: its reports, its own totals, and `profile --profiler nsys` around a real SGLang."""

import csv
import json
import os
import shutil
import subprocess
import unittest
from pathlib import Path

from live_test import ROOT, LiveTest, launch_line, program_of

CAPTURES = Path(os.environ.get("STEPSCOPE_DATA", ROOT / "../shared/data")).resolve() / "captures/nsys"


class WithNsys(LiveTest):
    def setUp(self):
        super().setUp()
        self.nsys = program_of("nsys", "nsys").resolve()
        self.environment["PATH"] += f":{self.nsys.parent}"
        nvtx = subprocess.check_output([ROOT / "scripts/venv", "nvtx", "--no-deps", "nvtx"], text=True).strip()
        self.python = Path(nvtx, "bin/python")

    def triage(self, path):
        return json.loads(self.stepscope("triage", path, "--format", "json", "--min-share", 0))


class Reports(WithNsys):
    def test_a_report_is_exported_privately(self):
        script = "import nvtx, time\nfor _ in range(5):\n with nvtx.annotate('step[DECODE bs=3]'): time.sleep(0.01)"
        (self.home / "in").mkdir()
        words = [
            self.nsys,
            "profile",
            "-t",
            "nvtx",
            "-s",
            "none",
            "--cpuctxsw=none",
            "-o",
            "in/a b",
            self.python,
            "-c",
            script,
        ]
        subprocess.run(
            words, cwd=self.home, check=True, capture_output=True, env=os.environ | {"HF_TOKEN": "hf_private"}
        )
        report = self.triage("in")
        (trace,) = report["traces"]
        self.assertEqual(
            (trace["engine"], trace["stages"][0]["stage"], trace["stages"][0]["steps"]), ("sglang", "decode", 5)
        )
        self.assertNotIn("hf_private", json.dumps(report))
        (file,) = (self.home / "in").iterdir()
        file.write_bytes(file.read_bytes()[:2000])
        self.stepscope("triage", file, status=2, says=["nsys could not export"])

    @unittest.skipUnless(CAPTURES.is_dir(), f"needs the public data in {CAPTURES}; set STEPSCOPE_DATA")
    def test_kernel_totals_equal_nsys_stats(self):
        for name in "vllm_h100", "llamacpp_prefill", "two_gpus_nccl", "graph_nodes":
            copy = shutil.copyfile(CAPTURES / f"{name}.sqlite", self.home / f"{name}.sqlite")
            words = [self.nsys, "stats", "-q", "--report", "cuda_gpu_kern_sum", "--format", "csv", copy]
            theirs = list(csv.DictReader(subprocess.check_output(words, text=True).strip().splitlines()))
            ours = [
                row
                for trace in self.triage(copy)["traces"]
                for stage in trace["stages"]
                for row in stage["kernels"]
                if not row["name"].startswith(("Memcpy", "Memset", "CUDA graph"))
            ]
            self.assertEqual(
                sum(row["total_ns"] for row in ours), sum(int(row["Total Time (ns)"]) for row in theirs), name
            )


class Profile(WithNsys):
    def test_sglangs_steps(self):
        packages = self.home / "packages"
        subprocess.run(
            [program_of("sglang", "pip"), "install", "-q", "--no-deps", "--target", packages, "nvtx"], check=True
        )
        words = [f"{word}:{packages}" if word.startswith("PYTHONPATH=") else word for word in launch_line("sglang")]
        flags = "--profiler nsys --duration 3 --skip-accuracy --profile-workload decode --format json --output-dir out"
        (trace,) = json.loads(self.stepscope("profile", *flags.split(), "--", *words))["traces"]
        self.assertEqual((trace["engine"], trace["step_source"]), ("sglang", "markers"))
        self.assertGreater({stage["stage"]: stage["steps"] for stage in trace["stages"]}["decode"], 3)
        self.assertEqual(self.manifest()["status"], "complete")


if __name__ == "__main__":
    unittest.main()
