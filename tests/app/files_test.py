"""Users' files: the forms that traces arrive in, and what an output may replace."""

import bz2
import gzip
import io
import json
import lzma
import os
import shutil
import signal
import subprocess
import tarfile
import tempfile
import time
import unittest
from pathlib import Path

STEPSCOPE = os.path.abspath(os.environ.get("STEPSCOPE", Path(__file__).parents[2] / "build/release/bin/stepscope"))


def zstd(data, zeros=0):
    """A frame of raw blocks, and then of so many runs of 128 KiB of zeros. Python has no compressor."""
    blocks = [(len(data[at : at + 1024]) << 3, data[at : at + 1024]) for at in range(0, len(data), 1024)]
    blocks += [(1 << 20 | 2, b"\0")] * zeros + [(1, b"")]
    return b"\x28\xb5\x2f\xfd\x00\x38" + b"".join(head.to_bytes(3, "little") + body for head, body in blocks)


class FilesTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.home = Path(folder.name)
        self.scratch = self.home / "scratch"
        self.scratch.mkdir()
        self.environment = {**os.environ, "TMPDIR": str(self.scratch), "S": STEPSCOPE}
        self.shell("$S sample run --engine vllm --ranks 2")
        self.traces = sorted((self.home / "run").glob("*.gz"))

    def shell(self, line, status=0):
        result = subprocess.run(
            ["bash", "-c", line], cwd=self.home, env=self.environment, capture_output=True, text=True
        )
        self.assertEqual(result.returncode, status, f"{line}\n{result.stderr}")
        self.assertEqual(list(self.scratch.iterdir()), [])
        return result.stderr if status else result.stdout

    def report(self, path):
        return json.loads(self.shell(f"$S triage --format json {path}"))

    def stages(self, path):
        return [trace["stages"] for trace in self.report(path)["traces"]]


class Inputs(FilesTest):
    def test_every_rank_of_a_vllm_moe_capture_is_read(self):
        for prefix in ("", "my_prefix_"):
            for rank, trace in enumerate(sorted((self.home / "run").glob("*.gz"))):
                name = (
                    f"{prefix}dp0_pp0_tp{rank}_pcp0_dcp0_ep{rank}_rank{rank}.179852182618449640{rank}.pt.trace.json.gz"
                )
                trace.rename(trace.with_name(name))
            self.assertEqual(len(self.stages("run")), 2)

    def test_an_archive_reads_as_its_folder(self):
        expected = self.stages("run")
        for form in ("zip", "tar", "gztar", "xztar"):
            name = Path(shutil.make_archive(str(self.home / "a"), form, self.home, "run")).name
            self.assertEqual(self.stages(name), expected, name)
        (self.home / "a.tar.zst").write_bytes(zstd((self.home / "a.tar").read_bytes()))
        self.assertEqual(self.stages("a.tar.zst"), expected)
        self.assertIn("a.zip/run/", self.report("a.zip")["traces"][0]["path"])

    def test_each_compression_reads_alike(self):
        text = gzip.decompress(self.traces[0].read_bytes())
        (self.home / "t.json").write_bytes(text)
        expected = self.stages("t.json")
        for ending, compress in (("zst", zstd), ("xz", lzma.compress), ("bz2", bz2.compress)):
            (self.home / f"t.json.{ending}").write_bytes(compress(text))
            self.assertEqual(self.stages(f"t.json.{ending}"), expected, ending)
            self.assertEqual(self.stages(f"- <t.json.{ending}"), expected, ending)

    def test_a_config_and_a_catalogue_may_be_in_utf16(self):
        config = '{"model_type": "llama", "hidden_size": 64, "num_hidden_layers": 2}'
        reports = []
        for encoding in ("utf-8", "utf-8-sig", "utf-16"):
            (self.home / "model.json").write_text(config, encoding)
            (self.home / "mine.toml").write_text("# 目录\nkernel = [{ name = '.', category = 'moe' }]", encoding)
            reports.append(self.stages("run --model-config model.json --catalog mine.toml"))
        self.assertEqual(reports, [reports[0]] * 3)
        self.assertNotEqual(reports[0], self.stages("run"))
        (self.home / "model.json").write_bytes(b"\xff\xfe\x00\xdc")
        self.assertIn("not valid UTF-16", self.shell("$S triage run --model-config model.json", 2))

    def test_a_member_cannot_leave_its_folder(self):
        with tarfile.open(self.home / "a.tar", "w") as archive:
            archive.add(self.traces[0], "../../escaped.trace.json.gz")
            link = tarfile.TarInfo("out")
            link.type, link.linkname = tarfile.SYMTYPE, str(self.home)
            archive.addfile(link)
            archive.add(self.traces[0], "out/linked.trace.json.gz")
        self.assertEqual(len(self.stages("a.tar")), 1)
        self.assertEqual(sorted(path.name for path in self.home.iterdir()), ["a.tar", "run", "scratch"])

    def test_a_bomb_is_refused(self):
        member = tarfile.TarInfo("weights.bin")
        member.size = 1 << 32
        (self.home / "a.tar.zst").write_bytes(zstd(member.tobuf(), zeros=1 << 15))
        self.assertIn("times its size", self.shell("$S triage a.tar.zst", 2))

    def test_an_archive_that_is_cut_short_says_so(self):
        whole = io.BytesIO()
        with tarfile.open(fileobj=whole, mode="w") as archive:
            for trace in self.traces:
                archive.add(trace, trace.name)
        (self.home / "a.tar").write_bytes(whole.getvalue()[: self.traces[0].stat().st_size * 3 // 2])
        self.assertIn("copy it again", json.dumps(self.report("a.tar")["warnings"]))

    def test_links_are_followed_and_a_dangling_one_is_named(self):
        self.shell("mkdir top && ln -s ../run top/latest && ln -s . top/loop && ln -s gone lost && ln -s gone top/old")
        self.assertEqual(self.stages("top"), self.stages("run"))
        self.assertIn("top/old is a link to gone", json.dumps(self.report("top")["warnings"]))
        self.assertIn("lost is a link to gone", self.shell("$S triage lost", 2))

    @unittest.skipIf(os.getuid() == 0, "root reads any folder")
    def test_an_unreadable_folder_is_named(self):
        (self.home / "run/locked").mkdir(0)
        self.assertIn("cannot read run/locked", json.dumps(self.report("run")["warnings"]))

    def test_a_password_beside_the_trace_is_not_printed(self):
        (self.home / "run/server_args.json").write_text('{"model": "https://me:s3cret@host/m?sig=s3cret"}')
        for command in ("triage run", "triage run --format json", "explain run --format markdown"):
            self.assertNotIn("s3cret", self.shell(f"$S {command}"))
        self.assertIn("me:[redacted]@host", self.shell("$S triage run"))


class Outputs(FilesTest):
    def test_no_output_replaces_a_trace_or_an_input(self):
        self.shell("echo '# mine' | tee c.toml prompts.txt >data.jsonl; tar cf a.tar run; ln -s run/*rank0* link.db")
        kept = {path: path.read_bytes() for path in self.home.rglob("*") if path.is_file()}
        for line in (
            "triage -o run/*.gz",
            "explain -o run/*.gz",
            "export --to perfetto -o run/*.gz",
            "export run -o link.db",
            "diff run run -o run/*rank1*",
            "triage run -o a.tar",
            "triage run -o run/server_args.json",
            "triage run --catalog c.toml -o ./c.toml",
            "bench --port 1 --dataset-name custom --dataset-path prompts.txt -o prompts.txt",
            "bench --port 1 --dataset-name custom --dataset-path prompts.txt --output-file prompts.txt",
            "accuracy --port 1 --data-path data.jsonl -o data.jsonl",
            "run --state-file run/*rank0* -- true",
        ):
            self.assertIn("would overwrite", self.shell(f"$S {line}", 2))
        self.assertTrue(kept == {path: path.read_bytes() for path in kept})

    def test_an_export_replaces_an_earlier_one_unless_it_reads_it(self):
        self.shell("$S export run -o out.json.gz && $S export run -o out.json.gz")
        self.assertIn("would overwrite", self.shell("$S export out.json.gz -o out.json.gz", 2))

    def test_a_replaced_file_keeps_its_mode(self):
        self.shell("umask 077; echo >r.txt; echo >r.db; umask 022; $S triage run -o r.txt; $S export run -o r.db")
        self.assertEqual([(self.home / name).stat().st_mode & 0o777 for name in ("r.txt", "r.db")], [0o600] * 2)

    def test_standard_output_is_appended_to_and_its_failure_is_one(self):
        self.shell(
            "echo earlier >log; ln -s /dev/stdout out; $S triage run -o /dev/stdout >>log; $S explain run -o out >>log"
        )
        self.assertRegex((self.home / "log").read_text(), r"(?s)\Aearlier\nStepscope triage.*Stepscope explain")
        for line in ("triage run", "triage run -o /dev/stdout", "export run --to perfetto", "completion bash"):
            self.assertIn("No space left", self.shell(f"$S {line} >/dev/full", 3))

    def test_ctrl_c_leaves_no_temporary_file(self):
        out = self.home / "out"
        out.mkdir()
        self.shell("$S sample large --layers 60 --steps 100")
        for name in ("t.db", "t.json.gz"):
            words = [STEPSCOPE, "export", self.home / "large", "-o", out / name]
            with subprocess.Popen(words, stderr=subprocess.DEVNULL) as export:
                while export.poll() is None and not any(out.iterdir()):
                    time.sleep(0.001)
                export.send_signal(signal.SIGINT)
            self.assertIn(export.returncode, (130, -signal.SIGINT))
            self.assertEqual(list(out.iterdir()), [])


if __name__ == "__main__":
    unittest.main()
