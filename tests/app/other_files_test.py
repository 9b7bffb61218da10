"""Files that are given in place of a trace, archives that cannot be opened, and what unpacking leaves behind."""

import fcntl
import io
import json
import os
import shutil
import signal
import socket
import subprocess
import tarfile
import unittest
import zipfile
from pathlib import Path

from files_test import STEPSCOPE, FilesTest, zstd

CASES = Path(__file__).parents[1] / "data/cases"


class OtherFiles(FilesTest):
    def test_each_command_says_what_the_file_is(self):
        kinds = {
            "it is a log": [
                "[2027-01-02 10:00:00] server_args=ServerArgs(model_path='m')\n[2027-01-02 10:00:01 TP0] Load weight\n",
                "\x1b[0;36m(APIServer pid=1)\x1b[0m INFO 01-02 10:00:00 [api_server.py:1] vLLM API server\r\n",
                '{"asctime": "10:00", "levelname": "INFO", "message": "Started"}\n' * 2,
                "(APIServer pid=1) Traceback (most recent call last):\n",
                "build: 1 (abc)\nllama_model_loader: loaded meta data\n",
            ],
            "it is a saved /metrics page": [
                "# HELP vllm:num_requests_running Running.\n# TYPE vllm:num_requests_running gauge\n",
                'sglang:num_running_reqs{model_name="m"} 8.0\n',
            ],
            "it is a benchmark's result": [
                '{"backend": "vllm", "completed": 4, "output_throughput": 10.0}',
                '{"median_ttft_ms": 1}\n{"median_ttft_ms": 2}\n',
                '[{"request_throughput": {"avg": 1}}]',
            ],
            "it is output of `nsys stats`": ["Time (%),Total Time (ns),Instances,Name\n50.0,10,1,gemm\n"],
            "it is JSON without trace events": ['{"a": 1}', "[1, 2]"],
            "it is neither JSON": ["[section]\nkey = 1\n"],
        }
        for message, texts in kinds.items():
            for text in texts:
                (self.home / "file").write_text(text)
                # triage reads the logs and pages that are an engine's.
                line = "triage run --mapping-input file" if message.endswith(("log", "page")) else "triage file"
                self.assertIn(message, self.shell("$S " + line, status=2), text)
        (self.home / "server.log").write_text("2027-01-02 10:00:00 INFO the backup has begun\n", encoding="utf-16")
        for line in "explain server.log", "export server.log -o out.db", "diff server.log run", "triage - <server.log":
            self.assertIn("it is a log", self.shell("$S " + line, status=2))

    def test_perfettos_format_is_named_also_in_a_folder(self):
        (self.home / "out").mkdir()
        shutil.copy(CASES / "out_results.pftrace", self.home / "out")
        for path in "out/out_results.pftrace", "out":
            self.assertRegex(self.shell(f"$S triage {path}", status=2), "Perfetto's.*rocprofv3.*--output-format")

    def test_the_table_of_nsys_stats_is_read(self):
        text = (CASES / "stats_cuda_gpu_trace.csv").read_text()
        (self.home / "plain.csv").write_text(text)
        (self.home / "saved.csv").write_text(text, encoding="utf-8-sig", newline="\r\n")
        stages = self.stages("plain.csv")
        kernels = [kernel for stage in stages[0] for kernel in stage["kernels"]]
        self.assertEqual(sum(kernel["launches"] for kernel in kernels), 20)
        self.assertEqual(sum(kernel["total_ns"] for kernel in kernels), 1_200_000)
        self.assertEqual(self.stages("saved.csv"), stages)
        (self.home / "other.csv").write_text(text.replace("(ns)", "(ms)"))
        self.assertIn("it is output of `nsys stats`", self.shell("$S triage other.csv", status=2))

    def test_a_header_in_lower_case_is_read(self):
        (self.home / "a_kernel_trace.csv").write_text(
            "agent_id,kernel_name,correlation_id,start_timestamp,end_timestamp\n2,a_gemm,1,1000,9000\n"
        )
        self.assertEqual([kernel["name"] for kernel in self.stages("a_kernel_trace.csv")[0][0]["kernels"]], ["a_gemm"])

    def test_missing_kernels_are_not_called_python(self):
        report = self.report(CASES / "launches_only.sqlite")
        self.assertEqual([warning["code"] for warning in report["warnings"]], ["gpu_events_missing"])
        self.assertNotIn("not_judged", [note["code"] for note in report["notes"]])

    def test_steps_that_an_export_leaves_out_are_no_idle_time(self):
        def decode(path):
            return next(stage for stage in self.stages(path)[0] if stage["stage"] == "decode")

        self.shell("$S export run --steps 2,5,8,11 --rank 0 -o some.json")
        self.assertLessEqual(decode("some.json")["period_ns"], decode("run")["period_ns"] * 1.05)


class ModelConfig(FilesTest):
    def setUp(self):
        super().setUp()
        (config,) = (self.home / "run").rglob("config.json")
        self.config = json.loads(config.read_text())

    def test_a_missing_size_is_named(self):
        del self.config["intermediate_size"]
        (self.home / "c.JSON").write_text(json.dumps(self.config))
        out = self.shell("$S explain run --only floor --model-config c.JSON")
        self.assertIn("Left out: gate_up, down, since the config has no intermediate_size.", out)

    def test_a_profiles_summary_of_tensors_gives_the_weights_sizes(self):
        shape = [64, self.config["hidden_size"]]
        layers = range(self.config["num_hidden_layers"])
        names = [f"model.layers.{layer}.{module}.weight" for layer in layers for module in ("mlp.up_proj", "novel")]
        tensors = [
            {"name": name, "type": "bf16", "shape": shape, "bytes": 128 * shape[1], "copies": 1} for name in names
        ]
        summary = {"schema": "stepscope.tensors/1", "format": "safetensors", "problem": None, "tensors": tensors}
        (self.home / "run/config.json").write_text(json.dumps(self.config))
        (self.home / "run/model_tensors.json").write_text(json.dumps(summary))
        shutil.make_archive(self.home / "run", "zip", self.home / "run")
        for path in ("run", "run.zip"):
            trace = json.loads(self.shell(f"$S explain {path} --only floor --format json 2>/dev/null"))["traces"][0]
            self.assertRegex(trace["floor_notes"]["weights"], "model_tensors.json.*role is not known: novel")
            floor = trace["floor"][0]
            self.assertFalse(floor["complete"])
            (gate_up,) = (part["bytes"] for part in floor["parts"] if part["role"] == "gate_up")
            ranks = json.loads((self.home / "run/server_args.json").read_text())["tp_size"]
            self.assertEqual(gate_up * ranks, len(layers) * 128 * shape[1])

    def test_the_floor_is_in_the_servers_own_type(self):
        def head(dtype):
            path = self.home / "run/server_args.json"
            path.write_text(json.dumps({**json.loads(path.read_text()), "dtype": dtype}))
            lines = self.shell("$S explain run --only floor").splitlines()
            return next(line.split()[1:4] for line in reversed(lines) if line.startswith("lm_head"))

        self.assertEqual(head("auto")[2], "bf16")
        self.assertEqual(head("torch.float16"), [*head("auto")[:2], "fp16"])


class Archives(FilesTest):
    def test_a_refusal_names_its_cause(self):
        with zipfile.ZipFile(self.home / "in.zip", "w") as inner:
            inner.write(self.traces[0], self.traces[0].name)
        with zipfile.ZipFile(self.home / "out.zip", "w") as outer:
            outer.write(self.home / "in.zip", "in.zip")
        self.assertIn("out.zip/in.zip is an archive inside another", self.shell("$S triage out.zip", status=2))

        locked = bytearray((self.home / "in.zip").read_bytes())
        locked[6] |= 1  # The flag for encryption, in the member's header and in the index.
        locked[locked.rindex(b"PK\x01\x02") + 8] |= 1
        (self.home / "locked.zip").write_bytes(locked)
        self.assertIn("locked.zip is protected by a password", self.shell("$S triage locked.zip", status=2))

        wide = bytearray(zstd(b"{}"))
        wide[5] = (31 - 10) << 3  # The window's size.
        (self.home / "long.tar.zst").write_bytes(wide)
        self.assertIn("zstd -d --long=31", self.shell("$S triage long.tar.zst", status=2))

    def start_and_hold(self, archive):
        """Returns a run that has unpacked the archive, and waits for a second trace on its standard input."""
        before = set(self.scratch.iterdir())
        run = subprocess.Popen(
            [STEPSCOPE, "triage", archive, "-"], cwd=self.home, env=self.environment, stdin=subprocess.PIPE
        )
        self.addCleanup(run.__exit__, None, None, None)
        self.addCleanup(run.kill)
        # More than a pipe holds, so the write returns only once the run is reading.
        run.stdin.write(b"[" + b" " * (fcntl.fcntl(run.stdin, fcntl.F_GETPIPE_SZ) + 1))
        run.stdin.flush()
        (folder,) = set(self.scratch.iterdir()) - before
        return run, folder

    def test_only_a_runs_files_are_unpacked_and_the_next_run_removes_what_a_killed_one_left(self):
        with tarfile.open(self.home / "many.tar", "w") as archive:
            archive.add(self.home / "run", "run")
            for number in range(100):
                member = tarfile.TarInfo(f"logs/{number}.json")
                member.size = 2
                archive.addfile(member, io.BytesIO(b"{}"))
        killed, abandoned = self.start_and_hold("many.tar")
        _, in_use = self.start_and_hold("many.tar")
        self.assertEqual(os.listdir(abandoned), ["run"])
        elsewhere = self.scratch / abandoned.name.replace(socket.gethostname(), "another-host")
        elsewhere.mkdir()
        killed.send_signal(signal.SIGKILL)
        killed.wait()
        subprocess.run([STEPSCOPE, "triage", self.traces[0]], env=self.environment, capture_output=True, check=True)
        self.assertEqual(set(self.scratch.iterdir()), {in_use, elsewhere})
        self.assertTrue((in_use / "run" / self.traces[0].name).exists())


if __name__ == "__main__":
    unittest.main()
