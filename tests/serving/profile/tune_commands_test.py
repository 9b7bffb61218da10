"""`tune` with the launch commands and the folders that people really have, and such commands in `run` and `profile`."""

import json
import shlex
import shutil
import stat
import subprocess
import unittest

from harness import ROOT, EngineTest, wait_for

LOAD = "--num-prompts 4 --random-input-len 40 --random-output-len 8 --skip-accuracy".split()
# It starts the words after the image as they are, on the published port.
DOCKER = """while [ "$1" != -p ]; do shift; done
port=${2%%:*}; shift 3
exec "$@" --port "$port"
"""


class TuneCommands(EngineTest):
    def setUp(self):
        super().setUp()
        self.port = self.reserve_port()
        self.engine = [str(word) for word in self.command("vllm", port=self.port)]

    def script(self, name, text):
        (self.home / name).write_text(f"#!/bin/sh\n{text}\n")
        (self.home / name).chmod(0o755)
        return f"./{name}"

    def words(self, flags, line, load=LOAD):
        return ["tune", *load, "--no-profile", "--output-dir", "search", "--format", "json", *flags, "--", *line]

    def tune(self, flags, line, **expected):
        out = self.stepscope(*self.words(flags, line), **expected)
        return json.loads(out) if out else None

    def test_a_script_that_drops_or_overrides_flags_is_named(self):
        url = ["--url", f"127.0.0.1:{self.port}"]
        for ending in ("", '"$@" --step-ms 3'):
            with self.subTest(ending):
                shutil.rmtree(self.home / "search", ignore_errors=True)
                script = self.script("serve.sh", f"{shlex.join(self.engine)} {ending}")
                says = ["does not pass its flags on", "--step-ms 60", '"$@"']
                self.tune([*url, "--vary", "step-ms=60"], [script], status=2, says=says)
        self.assert_no_process_left()

    def test_a_script_may_rename_a_flag_but_not_override_a_variable(self):
        script = self.script("serve.sh", f'export MY_SIZE=1\nexec {shlex.join(self.engine)} --fault "${{2:-none}}"')
        flags = ["--url", f"127.0.0.1:{self.port}", "--try", "--mode stream-error", "--try", "MY_SIZE=2"]
        _, renamed, variable = self.tune(flags, [script])["trials"]
        self.assertIn("requests failed", renamed["problem"])
        self.assertEqual(variable["status"], "no_effect")
        self.assertIn("MY_SIZE", variable["problem"])

    def test_a_shorter_context_is_rejected(self):
        line = ["MY_SIZE=1", *self.engine, "--step-ms", "20"]
        result = self.tune(["--try", "--step-ms 0 --context 4096"], line)
        self.assertEqual(result["command"], line)
        self.assertIn("4096 tokens, against 8192", result["trials"][1]["problem"])
        self.assertEqual(stat.S_IMODE((self.home / "search").stat().st_mode), 0o700)

    def test_a_container_is_reached_at_its_published_port(self):
        docker = self.script("docker", DOCKER)
        line = [docker, "run", "--rm", "-p", f"{self.port}:1", "image", *self.command("vllm", port=1)]
        result = self.tune(["--try", "--fault dies"], line)
        self.assertEqual([trial["status"] for trial in result["trials"]], ["ok", "failed"])
        self.tune(["--try", "--x"], [docker, "run", "vllm/vllm-openai"], status=2, says=["-p 8000:8000"])

    def test_run_and_profile_take_leading_variables(self):
        words = ["run", "--no-inject", "--no-history", "--listen-port", 0, "--", "MY_SIZE=a b", "printenv", "MY_SIZE"]
        self.assertEqual(self.stepscope(*words), "a b\n")
        script = self.script("serve.sh", 'echo "size $MY_SIZE"; exit 1')
        self.stepscope("profile", "--", "MY_SIZE=7", script, "--port", self.port, status=3, says=["size 7"])

    def test_the_plan_is_the_same_for_flags_in_a_file(self):
        (self.home / "a.yaml").write_text("enforce-eager: true\nno-enable-prefix-caching: true\n")
        of_file = self.tune(["--dry-run"], ["vllm", "serve", "m", "--config", "a.yaml"])
        of_line = self.tune(["--dry-run"], ["vllm", "serve", "m", "--enforce-eager", "--no-enable-prefix-caching"])
        self.assertEqual(of_file["moves"], of_line["moves"])
        self.assertIn("without --enforce-eager", [move["change"] for move in of_file["moves"]])
        self.tune(["--dry-run"], ["vllm", "serve", "m", "--config", "b.yaml"], says=["b.yaml are not read"])

    def test_the_printed_command_gives_the_same_words(self):
        line = ["A=x y", "vllm", "serve", "--chat-template", "a\n'b'\t\\é"]
        out = self.stepscope("tune", "--dry-run", "--", *line)
        printed = next(each for each in out.splitlines() if " serve " in each)
        shell = subprocess.run(["bash", "-c", f'vllm() {{ printf "%s|" "$A" "$@"; }}; {printed}'], capture_output=True)
        self.assertEqual(shell.stdout.decode(), "|".join(["x y", *line[2:], ""]))

    def test_another_server_that_takes_the_port_is_not_measured(self):
        script = self.script("serve.sh", "touch started; exec sleep 600")
        search = self.start(*self.words(["--url", f"127.0.0.1:{self.port}", "--try", "--x"], [script]))
        wait_for((self.home / "started").exists)
        other = self.enterContext(subprocess.Popen(self.engine, stdout=subprocess.DEVNULL, env=self.environment))
        self.addCleanup(other.kill)
        self.finish(search, 3, says=[f"port {self.port}"])
        self.assertEqual(self.bodies("/v1/completions"), [])
        self.assertEqual(list(self.home.glob("search/launches/*/launch.json")), [])
        self.assertIsNone(other.poll())

    def test_two_searches_cannot_share_a_folder(self):
        words = self.words(["--try", "--x"], [*self.engine, "--fault", "never-ready"])
        first = self.start(*words)
        wait_for(lambda: self.noted("pid"))
        self.stepscope(*words, status=2, says=["in use by another"])
        first.terminate()
        self.finish(first, 143)

    def test_other_prompts_are_another_search(self):
        prompts = self.home / "prompts.jsonl"
        words = self.words(["--try", "--fault dies"], self.engine, ["--dataset-path", prompts, *LOAD[:2], LOAD[-1]])
        prompts.write_text('{"prompt": "a b c d e", "max_tokens": 4}\n' * 4)
        self.stepscope(*words)
        prompts.write_text('{"prompt": "f g h i j", "max_tokens": 4}\n' * 4)
        self.stepscope(*words, status=2, says=["prompts.jsonl changed"])


class FirstVersion(EngineTest):
    """tests/data/tune_v1 is from Stepscope 0.1.0, whose prompts were half as long for these flags."""

    def setUp(self):
        super().setUp()
        shutil.copytree(ROOT / "tests/data/tune_v1", self.home / "search")

    def resume(self, *engine_flags, **expected):
        port = self.reserve_port()
        (self.home / "real").mkdir(exist_ok=True)
        engine = shlex.join(map(str, self.command("real/vllm", *engine_flags, port=port)))
        (self.home / "vllm").write_text(f'#!/bin/sh\nexec {engine} "$@"\n')
        (self.home / "vllm").chmod(0o755)
        flags = ["--url", f"127.0.0.1:{port}", "--no-profile", "--vary", "step-ms=1", "--output-dir", "search"]
        line = ["./vllm", "serve", "--step-ms", 50]
        return self.stepscope("tune", *LOAD, *flags, "--format", "json", "--", *line, **expected)

    def test_it_resumes_with_all_its_launches(self):
        result = json.loads(self.resume(says=["resuming"]))
        self.assertEqual((result["verdict"], result["launches"], len(self.noted("pid"))), ("improved", 8, 1))
        self.assertAlmostEqual(result["gain"]["estimate"], 13.161004134872748)
        figures = {row["field"]: row for row in result["before_and_after"]}
        self.assertAlmostEqual(figures["output_throughput"]["before"], 36.4, places=1)
        self.assertLess(figures["p99_tpot_ms"]["after"], figures["p99_tpot_ms"]["before"])
        # The search saw 1,547 against 36.7 tokens/s, and the column holds only such figures.
        self.assertAlmostEqual(result["trials"][1]["measured_gain"], 41.2, places=1)

    def test_another_engine_is_another_search(self):
        self.resume("--engine-version", "0.6.0", status=2, says=["another engine", "0.5.18", "0.6.0"])
        self.resume("--fault", "dies", status=3, says=["the baseline failed"])

    def test_a_damaged_record_is_refused(self):
        record = self.home / "search/launches/001/launch.json"
        whole = json.loads(record.read_text())
        empty_run = whole["runs"][0] | {"fields": {}}
        for damage in ({"runs": []}, {"runs": [empty_run]}, {"status": "failed"}, {"seconds": -1}, {"number": 9}):
            with self.subTest(damage):
                record.write_text(json.dumps(whole | damage))
                self.resume(status=2, says=["001/launch.json is damaged"])


if __name__ == "__main__":
    unittest.main()
