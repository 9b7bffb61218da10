"""Holds resources/ against the engines' own packages. `check.py CLASS` runs under a Python that has that engine."""

import argparse
import contextlib
import functools
import importlib.metadata
import io
import itertools
import json
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import tomllib
from described import ENGINES, current, launch_lines, mentioned, table

STEPSCOPE = os.environ.get("STEPSCOPE", Path(__file__).parents[2] / "build/release/bin/stepscope")
UNKNOWN = "has no flag|has no value"


class Lists(unittest.TestCase):
    def test_the_lists_hold_what_the_advice_names_and_no_more(self):
        ours = {"--allow-profile", "--metrics-port"}
        of_another_engine = {"flashrec": {"--disable-overlap-schedule"}}
        for engine in ENGINES:
            with self.subTest(engine):
                known = table(engine, "flags")
                listed = {*known["flags"], *known.get("variables", {})}
                named = mentioned(engine) - ours - of_another_engine.get(engine, set())
                self.assertEqual(named, listed, "flags.toml must list exactly the flags and variables that we name")


class Package:
    """What every Python engine is checked for. `markers` and `files` have, for each name that we must recognise, the
    pieces of its source that make the name."""

    engine = ""
    markers = {}
    files = {}
    # The keywords in startup.toml that only older releases, or libraries, log.
    foreign_keywords = ()

    @classmethod
    @functools.cache
    def source(cls):
        folder = importlib.metadata.distribution(cls.engine).locate_file(cls.engine)
        return "\n".join(file.read_text() for file in Path(folder).rglob("*.py"))

    def assert_in_source(self, pieces):
        self.assertEqual([piece for piece in pieces if piece not in self.source()], [])

    def test_it_is_the_release_that_the_list_names(self):
        self.assertEqual(importlib.metadata.version(self.engine), table(self.engine, "flags")["checked"])

    def test_it_takes_every_flag(self):
        self.assert_in_source(f'"{name}"' for name in current(self.engine, "flags"))

    def test_it_reads_every_variable(self):
        self.assert_in_source(current(self.engine, "variables"))

    def test_it_logs_every_line_of_its_start(self):
        keywords = {line["keyword"] for line in table(self.engine, "startup")["line"]}
        self.assert_in_source(keywords - {"Application startup complete", *self.foreign_keywords})

    def test_it_exports_every_metric(self):
        metrics = table(self.engine, "metrics")
        lists = [
            *metrics.get("names", {}).values(),
            *(metrics[key] for key in ("progress", "arrivals", "heartbeat") if key in metrics),
        ]
        names = [(name if isinstance(name, str) else name[0]).split("{")[0] for name in lists]
        # Prometheus's client adds a counter's suffix.
        self.assert_in_source('"' + name.removesuffix("_total") for name in names)

    def test_its_markers_and_files_are_recognised(self):
        trace = table(self.engine, "trace")
        marker_patterns = [marker["pattern"] for marker in trace.get("markers", []) if marker.get("stage") != "other"]
        for names, patterns in ((self.markers, marker_patterns), (self.files, trace["files"])):
            for name, pieces in names.items():
                with self.subTest(name):
                    self.assert_in_source(pieces)
                    self.assertTrue(any(re.search(pattern, name) for pattern in patterns))


class WithParser(Package):
    def refusal(self, words):
        complaint = io.StringIO()
        try:
            with contextlib.redirect_stderr(complaint):
                self.parse(words)
        except SystemExit:
            return complaint.getvalue().splitlines()[-1]
        return None

    def test_it_takes_every_flag(self):
        for words in launch_lines(self.engine):
            with self.subTest(" ".join(words)):
                self.assertIsNone(self.refusal(words))

    def test_bench_takes_or_refuses_by_name_every_flag_of_its_client(self):
        def answer(*words):
            """A line that is taken ends at the missing file."""
            end = [] if "--dataset-path" in words else ["--dataset-path", "/no/such/file"]
            return subprocess.run([STEPSCOPE, "bench", *words, *end], capture_output=True, text=True).stderr

        self.assertRegex(answer("--no-such-flag"), UNKNOWN)
        self.assertRegex(answer("--dataset-name", "none-such"), UNKNOWN)
        actions = self.client_parser()._actions
        self.assertGreater(len(actions), 80)
        listed = tomllib.loads((Path(__file__).parents[2] / "resources/client_flags.toml").read_text())["clients"]
        flags = {flag for action in actions for flag in action.option_strings} - {"-h", "--help"}
        self.assertEqual(set(listed[self.engine]), flags)
        for action in actions:
            values = [[str(value)] for value in action.choices or []] or [[] if action.nargs == 0 else ["1"]]
            for flag, value in itertools.product(set(action.option_strings) - {"-h", "--help"}, values):
                with self.subTest(flag=flag, value=value):
                    self.assertNotRegex(answer(flag, *value), UNKNOWN)

    def test_the_parser_refuses_what_it_should(self):
        for words in self.refused:
            self.assertIsNotNone(self.refusal(words), words)


class Sglang(WithParser, unittest.TestCase):
    engine = "sglang"
    foreign_keywords = ("Init torch distributed begin", "Init torch distributed ends")
    refused = (["--disable-cuda-graph"], ["--cuda-graph-max-bs", "8"], ["--lora-backend", "none-such"])
    markers = {
        "step[EXTEND bs=1 toks=9]": ['f"step[{stage} bs={bs} toks={ext_toks}"', "EXTEND = auto()"],
        "step[DECODE bs=1]": ['f"step[{stage} bs={bs}"', "DECODE = auto()"],
        "step[MIXED bs=1]": ["MIXED = auto()"],
        "step[VERIFY bs=1]": ['stage = "VERIFY"'],
        "step[DRAFT bs=1]": ['stage = "DRAFT"'],
    }
    files = {
        "1.5-TP-0-DP-1-PP-0-EP-1.trace.json.gz": [
            '[self.profile_id, f"TP-{',
            'append(f"DP-{',
            'append(f"PP-{',
            'append(f"EP-{',
        ],
        "merged-1.5.trace.json.gz": ['f"merged-{profile_id}.trace.json.gz"'],
    }

    @classmethod
    def setUpClass(cls):
        from sglang.srt.server_args import ServerArgs

        cls.parser = argparse.ArgumentParser(allow_abbrev=False)
        ServerArgs.add_cli_args(cls.parser)

    def parse(self, words):
        self.parser.parse_args(["--model-path", "m", *words])

    def client_parser(self):
        from sglang.benchmark.traffic_args import TrafficArgs

        TrafficArgs.add_cli_args(parser := argparse.ArgumentParser())
        return parser


class Vllm(WithParser, unittest.TestCase):
    engine = "vllm"
    foreign_keywords = ("vLLM API server version", "args: Namespace(", "Autotuning process")
    refused = (["--no-such-flag"], ["-cc.pass_config.no_such_pass=true"], ["--profiler-config", '{"no_such_key":1}'])
    markers = {
        "execute_context_1(9)_generation_2(2)": ['"execute_context_",', '"_generation_",'],
        "execute_11_context_1(sq9sk9sqsq81sqsk81)_generation_2(sq2sk8sqsq2sqsk8)": ['"execute_",', '")_generation_",'],
    }
    files = {
        "dp0_pp0_tp1_pcp0_dcp0_ep1_rank1.1798521826184496400.pt.trace.json.gz": [
            'f"dp{dp_rank}_pp{pp_rank}_tp{tp_rank}"',
            'f"_pcp{pcp_rank}_dcp{dcp_rank}_ep{ep_rank}"',
            'f"{suffix}_rank{global_rank}"',
        ],
        "rank1.1798521826184496400.pt.trace.json.gz": ['f"rank{global_rank}"', "tensorboard_trace_handler("],
    }

    @classmethod
    def setUpClass(cls):
        import vllm.platforms
        from vllm.platforms.cpu import CpuPlatform

        vllm.platforms._current_platform = CpuPlatform()  # It finds no device here, and its parser wants one.
        from vllm.entrypoints.common.cli_args import make_arg_parser
        from vllm.utils.argparse_utils import FlexibleArgumentParser

        cls.parser = make_arg_parser(FlexibleArgumentParser(allow_abbrev=False))

    def parse(self, words):
        self.parser.parse_args(["m", *words])

    def client_parser(self):
        from vllm.benchmarks.serve import add_cli_args

        add_cli_args(parser := type(self.parser)())
        return parser

    def test_the_switches_with_no_opposite_are_listed(self):
        switches = [action for action in self.parser._actions if action.nargs == 0 and action.dest != "help"]
        plain = {each.option_strings[0] for each in switches if not isinstance(each, argparse.BooleanOptionalAction)}
        self.assertEqual(plain, set(table("vllm", "server")["syntax"]["plain_switches"]))

    def test_a_line_from_tune_differs_only_by_its_change(self):
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (folder / "a.yaml").write_text("enforce-eager: true\ncompilation-config:\n  mode: 3\n  custom_ops: [+a]\n")
        both = '{"mode":3,"custom_ops":["+a"]}'
        baselines = [
            ["--compilation-config", both],
            [f"-cc={both}"],
            ["-cc.mode=3", "-cc.custom_ops+", "+a"],
            ["--compilation_config.mode", "3", '--compilation_config.custom_ops=["+a"]'],
            ["--config", str(folder / "a.yaml")],
        ]
        dotted = "-cc.cudagraph_mode=PIECEWISE -cc.pass_config.fuse_act_quant=true"
        whole = """-cc '{"cudagraph_mode":"PIECEWISE","pass_config":{"fuse_act_quant":true}}'"""
        for baseline, change in [(each, dotted) for each in baselines] + [(each, whole) for each in baselines[2:4]]:
            with self.subTest(baseline=baseline, change=change):
                tune = [STEPSCOPE, "tune", "--dry-run", "--format", "json", f"--try={change}"]
                plan = subprocess.run([*tune, "--", "vllm", "serve", "m", *baseline], capture_output=True, check=True)
                words = json.loads(plan.stdout)["candidates"][0]["command"][2:]
                config = self.parser.parse_args(words).compilation_config
                got = (config.mode, config.custom_ops, config.cudagraph_mode.name, config.pass_config.fuse_act_quant)
                self.assertEqual(got, (3, ["+a"], "PIECEWISE", True))

    def test_it_logs_the_defaults_that_tune_reads(self):
        flags = table("vllm", "tuning")["flag"]
        self.assert_in_source(flag["log_pattern"].split("(?P")[0] for flag in flags if "log_pattern" in flag)

    def test_it_takes_the_profiler_config_that_we_add(self):
        control = table("vllm", "server")["profiler"]
        values = {"output_dir": "/traces", "num_steps": 5, "start_step": 1}
        config = {key: values.get(ours, True) for ours, key in control["launch_fields"].items()}
        self.assertIsNone(
            self.refusal([control["launch_flag"], json.dumps(config | json.loads(control["launch_constants"]))])
        )


class Tokenspeed(Package, unittest.TestCase):
    engine = "tokenspeed"
    files = {
        "1.5-DP0-TP1-DECODE.trace.json.gz": [
            'f"{self.profile_id}-{self.profile_rank_tag}{stage_suffix}.trace.json.gz"',
            'f"DP{attn_mapping.dp_rank}"',
            'f"TP{attn_mapping.tp_rank}"',
        ]
    }


class Flashrec(Package, unittest.TestCase):
    engine = "flashrec"
    markers = {
        f"flashrec.{name}": [f'"flashrec.{name}'] for name in ("prefill", "decode_fwd", "decode_step", "pipe_fwd")
    }
    files = {"run-1798521826.5-decode.trace.json.gz": ['("-".join(parts) + ".trace.json.gz")', "else time.time()"]}

    def test_it_opens_the_ranges_that_our_rules_read(self):
        rules = table("flashrec", "trace")["range_rules"]
        self.assert_in_source(f'"{name}' for rule in rules for name in rule["ranges"])


class Llama(unittest.TestCase):
    program = os.environ.get("LLAMA_SERVER", "llama-server")

    def test_it_takes_every_flag(self):
        usage = subprocess.run([self.program, "--help"], capture_output=True, text=True, check=True).stdout
        self.assertEqual(set(current("llama", "flags")) - set(re.findall(r"--[\w-]+", usage)), set())

    def test_it_exports_every_metric(self):
        program = Path(self.program).read_bytes()
        for name in table("llama", "metrics")["names"].values():
            self.assertTrue(name.removeprefix("llamacpp:").encode() in program, name)


if __name__ == "__main__":
    unittest.main()
