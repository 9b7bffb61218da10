"""By default `run` loads nothing into a server whose user may start torch.profiler."""

import os

from harness import WrapperTest, free_port

PROFILER_CONFIG = ["--profiler-config", '{"profiler":"torch","torch_profiler_dir":"/tmp"}']
REPORT = '#!/bin/sh\necho "${CUDA_INJECTION64_PATH:+$STEPSCOPE_CUDA_GRAPH_TRACE}${ROCP_TOOL_LIBRARIES:+ rocm}"\n'


class InjectionDefaultTest(WrapperTest):
    def launch(self, program, *words, flags=(), env=None, installed=None):
        """Returns the mode that the engine finds in its environment, and what `run` says."""
        prefix = self.folder / (installed or "bare")
        path = prefix / "bin" / program
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(REPORT)
        path.chmod(0o755)
        if installed:
            (prefix / f"lib/python3.12/site-packages/{installed}.dist-info").mkdir(parents=True, exist_ok=True)
        env = {"PATH": f"{path.parent}:{os.environ['PATH']}", **(env or {})}
        line = [program, *words, "--port", free_port()]
        done = self.stepscope("run", "--listen-port", 0, "--no-history", *flags, "--", *line, env=env)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout.strip(), done.stderr

    def assert_left_alone(self, *words, **options):
        mode, said = self.launch(*words, **options)
        self.assertEqual(mode, "", words)
        self.assertIn("--cuda-graph-trace graph", said)
        self.assertNotIn("only if told so", said)

    def test_a_line_that_turns_the_profiler_on(self):
        self.assert_left_alone("vllm", "serve", "m", *PROFILER_CONFIG)
        self.assert_left_alone("vllm", "serve", "m", "--profiler-config.profiler=torch")
        self.assert_left_alone("vllm", "serve", "m", env={"VLLM_TORCH_PROFILER_DIR": "/tmp"})
        self.assert_left_alone("sglang", "serve", "--admin-api-key", "a-key-of-mine")
        self.assert_left_alone("sglang", "serve", env={"SGLANG_ADMIN_API_KEY": "a-key-of-mine"})
        self.assert_left_alone("start.sh", env={"SGLANG_TORCH_PROFILER_DIR": "/tmp"})

    def test_an_engine_that_needs_no_flag_to_be_profiled(self):
        self.assert_left_alone("trtllm-serve", "m")
        self.assert_left_alone("tokenspeed", "serve", "m")
        self.assert_left_alone("sglang", "serve", installed="sglang-0.5.9")

    def test_other_servers_are_timed_in_graph_mode(self):
        self.assertEqual(self.launch("vllm", "serve", "m")[0], "graph rocm")
        self.assertEqual(self.launch("sglang", "serve", installed="sglang-1.0.1")[0], "graph rocm")
        self.assertEqual(self.launch("llama-server")[0], "graph rocm")
        self.assertEqual(self.launch("start.sh")[0], "graph rocm")

    def test_a_mode_that_is_asked_for_holds(self):
        line = ["vllm", "serve", "m", *PROFILER_CONFIG]
        self.assertEqual(self.launch(*line, flags=["--cuda-graph-trace", "graph"])[0], "graph rocm")
        self.assertEqual(self.launch(*line, env={"STEPSCOPE_CUDA_GRAPH_TRACE": "node"})[0], "node rocm")
        self.assertEqual(self.launch(*line, flags=["--allow-profile"])[0], "node rocm")

    def test_a_random_admin_key_is_announced_with_the_way_to_choose_one(self):
        self.assertRegex(self.launch("sglang", "serve", flags=["--allow-profile"])[1], "/flush_cache.*SGLANG_ADMIN_API")
        own = {"SGLANG_ADMIN_API_KEY": "a-key-of-mine"}
        self.assertNotIn("/flush_cache", self.launch("sglang", "serve", flags=["--allow-profile"], env=own)[1])
