"""What triage predicts against what real changes gained, what bounds a step, and --step-time."""

import json
import os
import unittest
from pathlib import Path

from files_test import FilesTest

DATA = Path(os.environ.get("STEPSCOPE_DATA", Path(__file__).parents[3] / "shared/data")).resolve()
MORE = Path(os.environ.get("STEPSCOPE_MORE_TRACES", "/nonexistent")).resolve()
needs_data = unittest.skipUnless(
    DATA.is_dir() or os.environ.get("STEPSCOPE_REQUIRE_DATA"), f"needs the public data in {DATA}; set STEPSCOPE_DATA"
)
needs_more = unittest.skipUnless(
    (MORE / "vllm_rtx3060_eager").is_dir(), "needs the production traces in $STEPSCOPE_MORE_TRACES"
)
MS = 1e6


def main_stage(report):
    stages = [stage for stage in report["traces"][0]["stages"] if stage["workload_share"] is not None]
    return max(stages, key=lambda stage: stage["workload_share"])


def findings(report, kind):
    return [finding for finding in report["findings"] if finding["kind"] == kind]


def unused(report):
    return " ".join(note["message"] for note in report["notes"] if note["code"] == "unprofiled_mismatch")


class AdviceTest(FilesTest):
    def diff(self, arguments):
        return json.loads(self.shell(f"$S diff --format json {arguments}"))["stages"]

    def assert_predicts(self, predicted, measured):
        self.assertGreater(measured, 0)
        self.assertAlmostEqual(predicted / measured, 1, delta=0.25)


class StepTime(AdviceTest):
    def setUp(self):
        super().setUp()
        self.period = main_stage(self.report("run"))["period_ns"]

    def time(self, share):
        return f"{self.period * share / 1000:.0f}us"

    def test_it_is_the_unprofiled_decode_step(self):
        for command in ("triage", "explain"):
            report = json.loads(self.shell(f"$S {command} run --format json --step-time {self.time(0.95)}"))
            times = {stage["stage"]: stage["unprofiled_ns"] for stage in report["traces"][0]["stages"]}
            self.assertAlmostEqual(times.pop("decode"), 0.95 * self.period, delta=1000)
            self.assertEqual(set(times.values()) - {None}, set())

    def test_a_time_that_does_not_fit_is_not_used_silently(self):
        report = self.report(f"run --step-time {self.time(5)}")
        self.assertIsNone(main_stage(report)["unprofiled_ns"])
        self.assertIn("--step-time was not used", unused(report))

    def test_bad_values_are_refused(self):
        for value in ("12.5", "0ms", "fast", "1ms,2ms", "secs"):
            self.assertIn("--step-time", self.shell(f"$S triage run --step-time {value}", status=2))
        for value in ("1ms", "1ms,2ms,3ms", "1ms,", f"{self.time(1)},{self.time(5)}"):
            self.assertIn("--step-time", self.shell(f"$S diff run run --step-time {value}", status=2))

    def test_the_gate_of_diff_judges_the_given_times(self):
        slower = f"run run --step-time {self.time(0.9)},{self.time(0.99)}"
        decode = next(stage for stage in self.diff(slower) if stage["stage"] == "decode")
        self.assertAlmostEqual(decode["unprofiled_change"], 0.1, delta=0.005)
        self.assertEqual(decode["change"], 0)
        self.assertIn("nprofiled decode steps", self.shell(f"$S diff {slower} --fail-above 5", status=1))
        self.shell(f"$S diff {slower} --fail-above 15")


class Reports(AdviceTest):
    def test_each_format_says_what_bounds_the_step(self):
        sentence = main_stage(self.report("run"))["bound"]["summary"]
        for line in ("triage run", "triage run --format markdown", "explain run"):
            self.assertIn(sentence[:40], self.shell(f"$S {line}"), line)

    def test_a_rule_without_a_finding_says_why(self):
        report = json.loads(self.shell("$S explain run --why --format json"))
        reasons = {
            decision["subject"]: decision["reason"]
            for decision in report["traces"][0]["decisions"]
            if (decision["topic"], decision["outcome"]) == ("finding", "rejected")
        }
        self.assertLessEqual({"host", "sync", "copy", "architecture", "rate", "floor"}, set(reasons))
        self.assertRegex(reasons["floor"], r"The floor is [\d.]+% of the step")


@needs_data
class PublicTraces(AdviceTest):
    def test_what_bounds_them(self):
        qwen = f"--model-config {DATA}/model_configs/Qwen3-8B"
        for arguments, resource in (
            ("unmarked/deepep_base/forward_decode_0", "communication"),
            ("traces/vllm_b200", "host"),
            (f"traces/sglang_decode {qwen}", "memory_bandwidth"),
            (f"traces/sglang_prefill {qwen}", "compute"),
        ):
            with self.subTest(arguments):
                self.assertEqual(main_stage(self.report(f"{DATA}/{arguments}"))["bound"]["by"], resource)

    def test_a_benchmark_describes_steps_of_unknown_stage(self):
        trace = DATA / "traces/mi250"
        step = round(0.95 * main_stage(self.report(trace))["period_ns"] / MS, 1)
        result = {"completed": 2, "total_input_tokens": 8, "total_output_tokens": 200, "median_itl_ms": step}
        (self.home / "result.json").write_text(json.dumps(result))
        stage = main_stage(self.report(f"{trace} --benchmark result.json"))
        self.assertEqual((stage["stage"], stage["unprofiled_ns"]), ("other", round(step * MS)))

    def test_two_batch_overlap_is_promised_no_gain(self):
        """It made the step slower, because each half of the batch reads the weights."""
        report = self.report(f"{DATA}/unmarked/deepep_base/*/*.gz")
        (finding,) = findings(report, "communication")
        self.assertEqual((finding["trade_off"], finding["gain"], finding["saving_ns"]), (True, None, None))
        text = self.shell(f"$S triage {DATA}/unmarked/deepep_base/*/*.gz")
        self.assertLess(text.index("\nTrade-offs\n"), text.index(finding["title"][:40]))

    def test_a_slow_qkv_gemm(self):
        before, after = (DATA / f"unmarked/deepep_{name}_qkv/forward_decode_0" for name in ("triton", "deepgemm"))
        model = f"--model-config {DATA}/model_configs/DeepSeek-R1 --batch 128"
        (finding,) = (each for each in findings(self.report(f"{before} {model}"), "rate") if each["rows"] == ["qkv"])
        qkv = next(row for row in self.diff(f"{before} {after}")[0]["roles"] if row["role"] == "qkv")
        self.assert_predicts(finding["saving_ns"], qkv["before_ns"] - qkv["after_ns"])


@needs_more
class ProductionTraces(AdviceTest):
    def test_graphs_with_and_without_the_unprofiled_step(self):
        for name, step, measured in (("eager", 22.8, 12.65), ("compile", 20.1, 9.85)):
            for flag in (f"--step-time {step}ms", ""):
                with self.subTest(name=name, flag=flag):
                    finding = self.report(f"{MORE}/vllm_rtx3060_{name} {flag}")["findings"][0]
                    self.assertEqual((finding["kind"], finding["unconfirmed"]), ("host", not flag))
                    self.assert_predicts(finding["saving_ns"], measured * MS)
                    self.assert_predicts(finding["gain"], measured / step)
                    self.assertEqual(sum(part["ns"] for part in finding["drawn_from"]), finding["saving_ns"])

    def test_diff_says_that_the_profiler_inflates_a_host_bound_step(self):
        for before, after, inflated in (
            ("eager", "graph", True),
            ("eager", "compile", True),
            ("graphonly", "graph", False),
        ):
            stages = self.diff(f"{MORE}/vllm_rtx3060_{before} {MORE}/vllm_rtx3060_{after}")
            decode = next(stage for stage in stages if stage["stage"] == "decode")
            self.assertEqual((decode["inflated"], "--step-time" in decode["summary"]), (inflated, inflated))

    def test_fp32(self):
        report = self.report(MORE / "tiny_llama_before")
        (finding,) = findings(report, "precision")
        self.assertIn("FP32", finding["title"])
        self.assertEqual(findings(report, "architecture"), [])
        stage = self.diff(f"{MORE}/tiny_llama_before {MORE}/tiny_llama_after")[0]
        rows = [row for row in stage["categories"] if row["category"] in ("gemm", "attention")]
        self.assert_predicts(finding["saving_ns"], sum(row["before_ns"] - row["after_ns"] for row in rows))

    def test_fusions_against_the_kernels_of_vllm(self):
        split, fused = (main_stage(self.report(MORE / name)) for name in ("transformers_rtx3060", "vllm_rtx3060_eager"))
        for title, kernel in (("Square, mean", "rms_norm_kernel"), ("RoPE from", "rotary_embedding_kernel")):
            with self.subTest(title):
                chain = next(row for row in split["fusion"] if row["title"].startswith(title))
                rows = main_stage(self.report(f"{MORE}/vllm_rtx3060_eager --min-share 0"))["kernels"]
                left = sum(row["own_ns"] for row in rows if kernel in row["name"]) / fused["steps"]
                self.assert_predicts(chain["saving_ns"] / split["steps"], chain["total_ns"] / split["steps"] - left)

    def test_an_idle_gpu_is_never_all_clear(self):
        for name in ("tiny_llama_after", "transformers_rtx3060"):
            self.assertEqual(main_stage(self.report(MORE / name))["bound"]["by"], "host", name)
