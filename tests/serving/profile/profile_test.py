"""`stepscope profile` when all goes well."""

import json
import unittest

from harness import EngineTest, steps_in, wait_for

PREFILLS = ["step[EXTEND bs=1 toks=4090]"] * 5
DECODES = ["step[DECODE bs=1]"] * 5


class Profile(EngineTest):
    def profile(self, *flags, **expected):
        return self.stepscope("profile", "--skip-accuracy", "--warmup-steps", 2, *flags, **expected)

    def test_each_engine_from_its_launch_command_to_a_report(self):
        problems = self.write_problems(25)
        for program in ("sglang", "vllm", "trtllm-serve", "tokenspeed"):
            with self.subTest(program):
                self.setUp()
                command = self.command(
                    program, "--tp_size" if "trt" in program else "-tp" if program == "vllm" else "--tp", 2
                )
                out = self.stepscope(
                    "profile",
                    "--data-path",
                    problems,
                    "--",
                    *command,
                    "--answers",
                    problems,
                    says=["accuracy 1.000 on 20", "2 ranks"],
                )
                folder = self.run_folder()
                self.assertIn(f"Dump profiling traces to {folder}\n", out)
                self.assertIn("decode_gemm_kernel", out)
                self.assertEqual([steps_in(trace) for trace in self.traces("prefill")], [PREFILLS] * 2)
                self.assertEqual([steps_in(trace) for trace in self.traces("decode")], [DECODES] * 2)
                kept = {"server_args.json", "server.log", "client.log", "accuracy.json", "report.md", "report.json"}
                self.assertLessEqual(kept, {path.name for path in folder.iterdir()})
                self.assertEqual(self.manifest()["status"], "complete")
                self.assertEqual("added to the command: --profiler-config" in self.err, program == "vllm")
                self.assert_no_process_left()

    def test_the_folder_reads_again_as_it_did(self):
        printed = json.loads(self.profile("--url", self.serve("sglang", "--tp", 2), "--format", "json"))
        again = json.loads(self.stepscope("triage", self.run_folder(), "--format", "json"))
        self.assertEqual((len(again["traces"]), again["traces"]), (4, printed["traces"]))
        self.assertIsNone(self.server.poll())

    def test_the_load_is_also_measured_without_the_profiler(self):
        lengths = ("--prefill-input-len", 300, "--decode-output-len", 700)
        report = json.loads(self.profile("--url", self.serve("sglang", "--step-ms", 5), *lengths, "--format", "json"))
        self.assertEqual(report["workload"], {"source": "profile", "input_tokens": 300, "output_tokens": 700})
        measured = json.loads((self.run_folder() / "unprofiled.json").read_text())
        self.assertGreater(min(measured["prefill_ns"], measured["decode_step_ns"]), 0)

    def test_the_models_config_is_stored_and_nothing_else_is(self):
        config = {"model_type": "llama", "num_hidden_layers": 2, "hidden_size": 64, "num_attention_heads": 4}
        for content, stored in (config | {"intermediate_size": 128, "vocab_size": 99}, True), ({"token": "a"}, False):
            self.setUp()
            (self.home / "tiny").mkdir()
            (self.home / "tiny/config.json").write_text(json.dumps(content))
            self.profile("--profile-workload", "decode", "--", *self.command("sglang"))
            copies = [json.loads(path.read_text()) for path in self.run_folder().glob("config.json")]
            self.assertEqual(copies, [content] * stored)

    def test_a_summary_of_the_models_tensors_is_stored(self):
        (self.home / "tiny").mkdir()
        (self.home / "tiny/config.json").write_text(json.dumps({"num_hidden_layers": 1, "hidden_size": 64}))
        tensor = {"dtype": "BF16", "shape": [99, 64], "data_offsets": [0, 12672]}
        header = json.dumps({"__metadata__": {"token": "private"}, "lm_head.weight": tensor}).encode()
        (self.home / "tiny/model.safetensors").write_bytes(len(header).to_bytes(8, "little") + header)
        self.profile("--profile-workload", "decode", "--", *self.command("sglang"))
        stored = {"name": "lm_head.weight", "type": "bf16", "shape": [99, 64], "bytes": 12672, "copies": 1}
        self.assertEqual(
            json.loads((self.run_folder() / "model_tensors.json").read_text()),
            {"schema": "stepscope.tensors/1", "format": "safetensors", "problem": None, "tensors": [stored]},
        )

    def test_flashrec_skips_accuracy_and_splits_the_stages_itself(self):
        self.stepscope("profile", "--", *self.command("flashrec"), says=["skipping the accuracy check"])
        self.assertEqual(
            [trace.name.split("-")[-1] for trace in self.traces()], ["decode.trace.json.gz", "prefill.trace.json.gz"]
        )

    def test_a_low_score_stops_it_before_the_capture(self):
        self.stepscope("profile", "--num-q", 4, "--", *self.command("sglang"), status=1, says=["is below 0.8"])
        self.assertEqual(self.bodies("/start_profile"), [])
        self.assertEqual(json.loads((self.run_folder() / "accuracy.json").read_text())["questions"], 4)
        self.assert_no_process_left()

    def test_each_engine_is_sent_only_what_it_accepts(self):
        flags = ("--profile-workload", "prefill", "--profile-prefix", "p", "--no-with-stack", "--start-step", 2)
        flags += ("--num-steps", 3, "--activities", "cpu,MEM")
        self.profile("--url", self.serve("sglang"), *flags)
        self.profile(
            "--url", self.serve("trtllm-serve"), *flags, says=["no equivalent of --profile-prefix", "no activity MEM"]
        )
        sglang, trtllm = ({**body, "output_dir": ""} for body in self.bodies("/start_profile"))
        self.assertEqual(trtllm, {"output_dir": "", "activities": ["CPU"], "num_steps": 3, "start_step": 2})
        rest = {"activities": ["CPU", "MEM"], "with_stack": False, "record_shapes": True, "profile_prefix": "p"}
        self.assertEqual(sglang, trtllm | rest)

    def test_an_old_sglang_is_asked_for_one_step_more(self):
        self.profile("--url", self.serve("sglang", "--engine-version", "0.5.15"))
        self.assertEqual(steps_in(self.traces("decode")[0]), DECODES)

    def test_sglang_1_is_given_an_admin_key(self):
        self.profile("--", *self.command("sglang", "--engine-version", "1.0.1"), says=["set SGLANG_ADMIN_API_KEY"])
        self.assertIn("admin: [redacted]", (self.run_folder() / "server.log").read_text())
        self.profile("--", *self.command("sglang", "--api-key", "older-versions-want-this"))
        url = self.serve("sglang", "--engine-version", "1.0.1")
        self.profile("--url", url, status=3, says=["without an admin key"])
        self.environment["SGLANG_ADMIN_API_KEY"] = "for-both"
        self.profile("--url", self.serve("sglang", "--engine-version", "1.0.1"))

    def test_a_running_vllm_keeps_its_own_files(self):
        theirs = self.home / "theirs"
        theirs.mkdir()
        (theirs / "rank0.1.pt.trace.json.gz").write_text("of an earlier capture")
        config = json.dumps({"profiler": "torch", "torch_profiler_dir": str(theirs)})
        self.profile("--url", self.serve("vllm", "--profiler-config", config, "--engine-version", "0.12.0"))
        self.assertEqual([steps_in(trace) for trace in self.traces("prefill") if "rank" in trace.name], [PREFILLS])
        self.assertEqual(len(list(theirs.glob("*rank0*"))), 3)

    def test_by_stage_is_one_capture(self):
        url = self.serve("sglang")
        self.profile("--url", url, "--profile-by-stage")
        self.assertEqual([steps_in(trace) for trace in self.traces()], [DECODES, PREFILLS])
        self.assertEqual(len(self.bodies("/start_profile")), 1)
        self.assertFalse(self.is_armed(url))

    def test_prompts_fit_the_context_and_share_no_prefix(self):
        for fault, says in (("none", "1000 tokens at most"), ("hides-context", "refused that length")):
            self.profile("--url", self.serve("sglang", "--context", 1000, "--fault", fault), says=[says])
        long_prompts = [body["input_ids"] for body in self.bodies("/generate") if len(body["input_ids"]) > 1]
        self.assertEqual(len({tuple(prompt[:3]) for prompt in long_prompts}), len(long_prompts))

    def test_a_benchmark_load_is_measured_and_then_captured(self):
        load = ("--random-input", 30, "--random-output", 30, "--num-prompts", 8, "--max-concurrency", 4)
        out = self.profile("--url", self.serve("sglang"), "--profile-workload", "bench", *load)
        self.assertIn("Successful requests", out)
        self.assertEqual(len(steps_in(self.traces()[0])), 5)
        self.assertFalse(json.loads(next(self.run_folder().glob("*.jsonl")).read_text())["profiled"])
        self.assertTrue((self.run_folder() / "bench_results.csv").exists())
        report = json.loads((self.run_folder() / "report.json").read_text())
        self.assertEqual(report["workload"]["source"], "profile")

    def test_a_server_under_its_own_traffic_is_sent_none(self):
        url = self.serve("sglang", "--fault", "own-traffic")
        flags = ("profile", "--url", url, "--profile-workload", "none")
        self.stepscope(*flags, says=["skipping the accuracy check"])
        self.assertEqual(len(steps_in(self.traces()[0])), 5)
        self.stepscope(*flags, "--duration", 0.2)
        program = self.start(*flags, "--until-enter")
        wait_for(lambda: self.is_armed(url))
        program.stdin.write("\n")
        self.finish(program)
        self.assertEqual((self.bodies("/generate"), len(self.bodies("/stop_profile"))), ([], 2))

    def test_probe_requests_are_sent_as_given(self):
        self.profile("--url", self.serve("sglang"), "--profile-workload", "legacy", "--probe-prompt", "a b c")
        self.assertEqual(steps_in(self.traces()[0]), ["step[EXTEND bs=1 toks=3]", *DECODES[1:]])

    def test_a_pair_is_captured_from_two_servers(self):
        self.profile(
            "--mapping-url", self.serve("sglang"), "--formal-url", self.serve("sglang"), says=["--mapping-input"]
        )
        for side in ("mapping", "formal"):
            self.assertEqual(steps_in(self.traces(f"{side}/decode")[0]), DECODES)

    def test_a_container_is_told_its_own_name_for_the_folder(self):
        rule = f"/volume={self.home}/shared"
        url = self.serve("sglang", "--mount", rule)
        self.profile("--url", url, "--path-map", rule)
        self.assertEqual(self.run_folder().parent, self.home / "shared")
        says = ["no trace from rank 0", "was told to write to", "--path-map"]
        self.profile("--url", url, "--trace-timeout", 0.1, status=3, says=says)

    def test_a_sweep_is_reported_for_every_concurrency(self):
        load = ("--random-input", 30, "--random-output", 30, "--num-prompts", 8, "--max-concurrency", "1,4")
        self.profile("--url", self.serve("sglang"), "--profile-workload", "bench", *load)
        report = json.loads(self.stepscope("triage", self.run_folder(), "--format", "json"))
        self.assertEqual(
            [trace["path"].split("/")[-2] for trace in report["traces"]], ["concurrency-1", "concurrency-4"]
        )
        alone = [json.loads(self.stepscope("triage", trace["path"], "--format", "json")) for trace in report["traces"]]
        self.assertEqual([trace["stages"] for trace in report["traces"]], [one["traces"][0]["stages"] for one in alone])
        self.assertEqual(report["workload"]["source"], "profile")
        self.assertRegex(
            self.stepscope("triage", self.run_folder()), "Decode at concurrency 1 .*Decode at concurrency 4"
        )
        self.assertNotIn("several_runs", json.dumps(report["warnings"]))

    def test_run_allows_a_later_profile_when_asked(self):
        self.environment["STEPSCOPE_RUNTIME_DIR"] = str(self.home / "runtime")
        for engine in (["sglang", "--engine-version", "1.0.1"], ["vllm"]):
            for flags, status in (([], 3), (["--allow-profile"], 0)):
                port, started = self.reserve_port(), len(self.noted("port"))
                run = self.start("run", "--listen-port", 0, *flags, "--", *self.command(*engine, port=port))
                wait_for(lambda started=started: self.noted("port")[started:])
                sent = len(self.bodies("/generate") + self.bodies("/v1/completions"))
                self.profile(
                    "--url", f"http://127.0.0.1:{port}", status=status, says=["--allow-profile"] if status else []
                )
                self.assertEqual(len(self.bodies("/generate") + self.bodies("/v1/completions")) > sent, not status)
                run.terminate()
                self.assertEqual("add --allow-profile" in run.communicate()[1], not flags)

    def test_no_header_reaches_the_folder_though_the_server_echoes_it(self):
        headers = [word for name in ("Cookie", "X-Auth", "X-Any") for word in ("--header", f"{name}=s3cret-{name}")]
        load = ("--profile-workload", "bench", "--random-input", 30, "--random-output", 30, "--num-prompts", 4)
        out = self.profile("--url", self.serve("sglang", "--fault", "echoes"), *headers, *load)
        files = [path.read_bytes() for path in self.run_folder().rglob("*") if path.is_file()]
        self.assertNotIn(b"s3cret", b"".join(files) + (out + self.err).encode())

    def test_no_key_reaches_the_folder(self):
        keys = ("--api-key", "s3cret-user", "--admin-api-key", "s3cret-admin")
        out = self.profile("--", *self.command("sglang", *keys))
        files = [path.read_bytes() for path in self.run_folder().rglob("*") if path.is_file()]
        self.assertNotIn(b"s3cret", b"".join(files) + (out + self.err).encode())
        self.assertIn("api_key='[redacted]'", (self.run_folder() / "server.log").read_text())


if __name__ == "__main__":
    unittest.main()
