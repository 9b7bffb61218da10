"""`stepscope profile --profiler`, with mocks of the engine and of the tool."""

import contextlib
import json
import sqlite3
import sys
import unittest

from harness import ROOT, EngineTest


class ExternalProfiler(EngineTest):
    def setUp(self):
        super().setUp()
        self.tools = self.home / "tools"
        self.tools.mkdir()
        (self.tools / "python3").symlink_to(sys.executable)
        for name in "nsys", "rocprofv3":
            (self.tools / name).symlink_to(ROOT / "tests/doubles/profiler_tool.py")
        capture = self.home / "capture"
        with contextlib.closing(sqlite3.connect(capture)) as database:
            database.executescript("""
                CREATE TABLE StringIds AS SELECT 1 AS id, 'a_gemm' AS value;
                CREATE TABLE CUPTI_ACTIVITY_KIND_KERNEL AS
                    SELECT 1000 AS start, 9000 AS end, 0 AS deviceId, 7 AS streamId, 1 AS demangledName;""")
        self.environment |= {"PATH": str(self.tools), "PYTHON": sys.executable}
        self.environment |= {"CAPTURE": str(capture), "JOURNAL": str(self.journal)}

    def profile(self, flags, program="sglang", **expected):
        flags = f"--skip-accuracy --warmup-steps 2 --format json --profiler {flags}".split()
        return self.stepscope("profile", *flags, "--", *self.command(program), **expected)

    def assert_triaged(self, out):
        (trace,) = json.loads(out)["traces"]
        self.assertEqual([kernel["name"] for kernel in trace["stages"][0]["kernels"]], ["a_gemm"])
        self.assertEqual(self.manifest()["status"], "complete")
        self.assert_no_process_left()

    def test_sglang_opens_the_window_of_nsys(self):
        self.assert_triaged(self.profile("nsys --output-dir 100%"))
        (words,) = self.noted("tool")
        self.assertLessEqual({"--cuda-graph-trace=node", "--capture-range=cudaProfilerApi"}, set(words))
        self.assertEqual(self.noted("ranges"), ["1"])
        (body,) = self.bodies("/start_profile")
        self.assertEqual((body["activities"], body["num_steps"]), (["CUDA_PROFILER"], 16))  # For both stages.

    def test_vllm_is_launched_with_its_cuda_profiler(self):
        self.assert_triaged(self.profile("nsys", "vllm"))
        self.assertEqual(self.noted("tool")[0][-2:], ["--profiler-config", '{"profiler":"cuda"}'])
        self.assertEqual((len(self.bodies("/start_profile")), len(self.bodies("/stop_profile"))), (1, 1))

    def test_a_window_in_time_asks_nothing_of_the_engine(self):
        self.assert_triaged(self.profile("nsys --duration 0.2"))
        self.assertEqual([words[0] for words in self.noted("tool")], ["launch", "start", "stop"])
        self.assertEqual(self.bodies("/start_profile"), [])

    def test_rocprofv3_writes_when_the_server_has_stopped(self):
        self.assert_triaged(self.profile("rocprofv3"))
        self.assertIn("--selected-regions", self.noted("tool")[0])
        self.assertEqual(self.bodies("/stop_profile"), [])  # SGLang has stopped by itself.
        (capture,) = self.run_folder().glob("*.db")
        self.assertEqual(capture.stat().st_mode & 0o777, 0o600)

    def test_rocprofv3_without_a_file_for_each_rank_is_incomplete(self):
        command = self.command("sglang", "--tp", 2)
        flags = "--skip-accuracy --warmup-steps 2 --profiler rocprofv3".split()
        self.stepscope("profile", *flags, "--", *command, status=3, says=["wrote 1 file for 2 ranks"])

    def test_a_tool_that_writes_nothing(self):
        del self.environment["CAPTURE"]
        self.profile("nsys --trace-timeout 0.2", status=3, says=["nsys wrote no capture", "server.log"])
        self.profile("rocprofv3", status=3, says=["rocprofv3 wrote no capture"])
        self.assert_no_process_left()

    def test_what_cannot_work_is_refused_before_the_launch(self):
        self.profile("rocprofv3", "vllm", status=2, says=["Give --duration, and --start-after"])
        self.profile("nsys --start-after 5", status=2, says=["is for rocprofv3"])
        self.stepscope("profile", "--profiler", "nsys", "--url", "http://127.0.0.1:1", status=2, says=["must launch"])
        (self.tools / "nsys").unlink()
        self.profile("nsys", status=3, says=["nsys is not on the PATH"])
        self.assertEqual(self.entries(), [])


if __name__ == "__main__":
    unittest.main()
