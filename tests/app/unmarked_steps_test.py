"""Steps, start-up and the engine in traces that have no step markers."""

import json
import os
import shutil
import unittest
from pathlib import Path

from captures_test import DATA, needs_data
from files_test import FilesTest

MORE = Path(os.environ.get("STEPSCOPE_MORE_TRACES", "/nonexistent"))
needs_more = unittest.skipUnless(MORE.is_dir(), "needs the traces of STEPSCOPE_MORE_TRACES")
needs_nsys = unittest.skipUnless(shutil.which("nsys"), "needs nsys")

LAYER = ["rms_norm_kernel", "gemm_qkv", "rotary_embedding_kernel", "flash_fwd_kernel", "gemm_o"]
LAYER += ["rms_norm_kernel", "gemm_up", "act_and_mul_kernel", "gemm_down"]
STEP = ["indexSelectSmallIndex", *LAYER * 6, "rms_norm_kernel", "gemm_head", "argmax_kernel"]


class Recording:
    """A trace in which the host launches each event when the previous one has ended. Times are microseconds."""

    def __init__(self):
        self.events, self.now, self.id = [], 1e6, 0

    def call(self, name, duration=5):
        self.id += 1
        self.add("cuda_runtime", name, duration)
        return self

    def add(self, category, name, duration, **arguments):
        arguments = {"correlation": self.id, "device": 0, "stream": 7, **arguments}
        event = {"ph": "X", "cat": category, "name": name, "pid": 1, "tid": 1, "ts": self.now, "dur": duration}
        self.events.append({**event, "args": arguments})
        self.now += duration
        return self

    def launch(self, names, launch_time=5):
        for name in names:
            self.call("cudaLaunchKernel", launch_time).add("kernel", name, 95)
        return self

    def upload(self, count):
        for _ in range(count):
            self.call("cudaMemcpyAsync").add("gpu_memcpy", "Memcpy HtoD (Pageable -> Device)", 9995, bytes=10**8)
        return self


class StepsTest(FilesTest):
    def write(self, recording):
        (self.home / "t.json").write_text(json.dumps({"traceEvents": recording.events}))
        return "t.json"

    def explain(self, arguments):
        return json.loads(self.shell(f"$S explain --format json {arguments}"))["traces"][0]

    def sizes(self, recording, flags=""):
        return [step["events"] for step in self.explain(f"{self.write(recording)} {flags}")["steps"]]


class Passes(StepsTest):
    def test_no_single_kernel_name_decides_the_steps(self):
        for unknown in [None, *sorted(set(STEP))]:
            names = ["zzz" if name == unknown else name for name in STEP]
            with self.subTest(unknown):
                self.assertEqual(self.sizes(Recording().launch(names * 5)), [len(STEP)] * 5)

    def test_passes_that_the_recording_cut_are_in_no_step(self):
        self.assertEqual(self.sizes(Recording().launch(STEP[19:] + STEP * 3 + STEP[:37])), [len(STEP)] * 3)

    def test_a_model_built_from_generic_kernels(self):
        norm, softmax = ["sqr_f16", "sum_f16", "sqrt_f16", "div_f16"], ["exp_f16", "sum_f16", "div_f16"]
        attention = [*norm, "gemm", "mul_f16", "gemm", *softmax, "gemm", "copy_f16", "gemm"]
        mlp = ["gemm", "exp_f16", "div_f16", "gemm"]
        for name, block in (("dense", mlp), ("routed", ["gemm", *softmax, *mlp])):
            step = ["embedding", *[*attention, *norm, *block] * 6, *norm, "gemm", *softmax]
            with self.subTest(name):
                self.assertEqual(self.sizes(Recording().launch(step * 3)), [len(step)] * 3)
                self.assertIn("6 layers", self.shell("$S explain --only layers t.json"))

    def test_eager_passes_between_replays_need_no_known_attention(self):
        unknown = ["zzz" if name == "flash_fwd_kernel" else name for name in STEP]
        for eager in (unknown, STEP):
            recording = Recording()
            for _ in range(2):
                recording.call("cudaGraphLaunch")
                for name in STEP:
                    recording.add("kernel", name, 95)
                for _ in range(2):
                    recording.now += 1000
                    recording.launch(eager)
            self.assertEqual(self.sizes(recording), [len(STEP)] * 6)

    def test_step_start_sets_the_steps(self):
        recording = Recording().launch(["setup"] + ["begin_here", "a", "b"] * 4)
        self.assertEqual(self.sizes(recording, "--step-start begin"), [3] * 4)
        self.assertIn("--step-start", self.shell("$S triage t.json"))
        for command in ("triage t.json", "explain t.json", "diff t.json t.json", "export t.json -o out.json"):
            self.assertIn("'absent' matches no kernel", self.shell(f"$S {command} --step-start absent", status=2))

    @needs_data
    def test_micro_batches_are_one_step(self):
        self.assertEqual(len(self.explain(DATA / "nsys/llamacpp_prefill.sqlite")["steps"]), 4)

    @needs_more
    def test_a_model_of_two_layers(self):
        for name, period, warm_up_steps in (("before", 7.64e6, 1), ("after", 2.54e6, 2)):
            trace = self.explain(MORE / f"tiny_llama_{name}")
            self.assertEqual(len(trace["steps"]), 12)
            self.assertAlmostEqual(trace["stages"][-1]["period_ns"] / period, 1, delta=0.03)
            self.assertEqual(trace["start_up"]["warm_up_steps"], warm_up_steps)

    @needs_more
    @needs_nsys
    def test_the_layers_of_one_pass_are_one_step(self):
        self.assertIn("32 layers", self.shell(f"$S explain --only layers {MORE}/candle_one_pass"))
        (step,) = self.explain(MORE / "candle_one_pass")["steps"]
        self.assertAlmostEqual(step["span_ns"] / 1.16e9, 1, delta=0.01)

    @needs_more
    @needs_nsys
    def test_step_start_finds_the_step_of_a_model_without_an_attention_kernel(self):
        (step,) = self.explain(f"{MORE}/candle_one_pass --step-start emb_f32")["steps"]
        self.assertAlmostEqual(step["span_ns"] / 1.13e9, 1, delta=0.01)  # The first 29 ms precede that kernel.


class StartUp(StepsTest):
    def test_weights_are_in_no_step_or_finding(self):
        recording = Recording().upload(20).launch(STEP * 4)
        self.assertEqual(self.sizes(recording), [len(STEP)] * 4)
        report = self.report("t.json")
        self.assertEqual(report["traces"][0]["start_up"]["loading_ns"], 200_000_000)
        self.assertNotIn("HtoD", json.dumps(report["findings"]))

    def test_a_recording_of_loading_alone_is_read_by_every_command(self):
        path = self.write(Recording().upload(20))
        self.assertEqual(self.report(path)["findings"], [])
        self.assertIn("of loading", self.shell(f"$S explain {path}"))
        self.shell(f"$S explain {path} -o a.html && $S export {path} -o b.json && $S export {path} -o c.sqlite")

    def test_copies_in_every_step_are_serving(self):
        recording = Recording()
        for _ in range(4):
            recording.upload(3).launch(STEP)
        self.assertNotIn("start_up", self.explain(self.write(recording)))

    def test_graphs_captured_ahead_are_loading(self):
        recording = Recording()
        for _ in range(3):
            recording.launch(STEP).call("cudaStreamBeginCapture").call("cudaStreamEndCapture")
        for _ in range(4):
            recording.call("cudaGraphLaunch")
            for name in STEP:
                recording.add("kernel", name, 95)
        self.assertEqual(self.sizes(recording), [len(STEP)] * 4)

    def test_a_step_that_loads_code_is_warm_up(self):
        trace = self.explain(self.write(Recording().launch(STEP[:4], launch_time=9000).launch(STEP[4:] + STEP * 3)))
        self.assertEqual(trace["start_up"]["warm_up_steps"], 1)
        self.assertEqual(trace["stages"][0]["outliers"], [])
        self.assertRegex(self.shell("$S triage t.json"), r"GPU busy .*\(95.0%\) after start-up")

    @needs_more
    @needs_nsys
    def test_llama_cpp_loads_its_weights(self):
        report = self.report(MORE / "llamacpp_loading")
        self.assertGreater(report["traces"][0]["start_up"]["loading_ns"], 8e9)
        self.assertNotIn("HtoD", json.dumps(report["findings"]))


class Evidence(StepsTest):
    def test_an_engines_library_does_not_name_the_engine(self):
        recording = Recording().add("cpu_op", "sgl_kernel::all_reduce", 1)
        recording.launch([*STEP, "void sglang::cross_device_reduce_1stage<half, 8>()"] * 3)
        self.assertIsNone(self.explain(self.write(recording))["engine"])
        recording.launch(["write_req_to_token_pool_triton"])
        self.assertEqual(self.explain(self.write(recording))["engine"], "sglang")

    @needs_data
    def test_lightllm_is_no_known_engine_and_lacks_no_kernels(self):
        for path in DATA.parent.glob("unmarked/*/forward_decode_0/*.gz"):
            report = self.report(path)
            self.assertIsNone(report["traces"][0]["engine"], path)
            self.assertNotIn("gpu_events_missing", [warning["code"] for warning in report["warnings"]])

    def test_graphs_are_not_off_beside_graph_launches(self):
        recording = Recording()
        for _ in range(4):
            recording.launch(STEP[:-1]).call("cudaGraphLaunch").add("kernel", STEP[-1], 95)
        setup = self.report(self.write(recording))["traces"][0]["setup"]
        self.assertEqual([row for row in setup if "graphs" in row["name"] and row["state"] == "off"], [])

    def test_a_kernel_with_the_previous_launchs_id_gets_its_own_launch(self):
        recording = Recording().launch(["a", "b", "c"])
        recording.events[3]["args"]["correlation"] = 1
        self.assertEqual(self.report(self.write(recording))["warnings"], [])
