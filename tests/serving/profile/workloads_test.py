"""What `bench` sends for each workload and file, and what it says of the run."""

import codecs
import collections
import gzip
import json
import resource
import subprocess
import unittest

from harness import GSM8K, ROOT, STEPSCOPE, EngineTest, steps_in

MOONCAKE = GSM8K.parents[1] / "workloads/mooncake_conversation.jsonl"
SMALL = "--random-input 20 --random-output 3"
GSP = (
    "--dataset-name generated-shared-prefix --gsp-num-groups 2 --gsp-prompts-per-group 4 --gsp-system-prompt-len 90 "
    "--gsp-question-len 10 --gsp-output-len 2 --max-concurrency 1"
)


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


class LoadTest(EngineTest):
    def bench(self, url, flags, **expected):
        """Returns the result. self.sent has the run's requests, and self.codes its warnings."""
        known = len(self.entries())
        words = ("--url", url, "--format", "json", "--warmup-requests", 0, *flags.split())
        result = json.loads(self.stepscope("bench", *words, **expected) or "{}")
        self.sent = [entry["body"] for entry in self.entries()[known:] if "body" in entry]
        self.codes = {warning["code"] for warning in result.get("warnings", [])}
        return result

    def prefixes(self, length):
        return sorted(collections.Counter(tuple(body["input_ids"][:length]) for body in self.sent).values())


class Workloads(LoadTest):
    @unittest.skipUnless(MOONCAKE.exists(), "needs the public Mooncake file; set STEPSCOPE_DATA")
    def test_a_real_replay_has_its_lengths_and_shared_blocks(self):
        url = self.serve("sglang", "--context", 131072, "--step-ms", 0.1)
        result = self.bench(url, f"--dataset-path {MOONCAKE} --num-prompts 5")
        rows = [json.loads(line) for line in MOONCAKE.read_text().splitlines()[:5]]
        for way in "input", "output":
            self.assertEqual(result[f"total_{way}_tokens"], sum(row[f"{way}_length"] for row in rows))
        self.assertEqual((self.prefixes(512), self.prefixes(1024)), ([5], [1] * 5))

    def test_prefixes_are_shared_as_asked_and_the_cache_is_checked(self):
        url = self.serve("sglang", "--prefix-cache")
        result = self.bench(url, GSP)
        self.assertEqual((self.prefixes(90), self.prefixes(100)), ([4, 4], [1] * 8))
        self.assertEqual([result[key + "cached_share"] for key in ("", "least_", "most_")], [0.675, 0.555, 0.675])
        self.assertEqual(self.codes - {"client_late"}, {"few_samples"})
        self.assertEqual(self.bench(url, GSP)["cached_share"], 0.675)
        self.bench(url, f"{GSP} --token-seed {result['token_seed']}", says=["leave out --seed"])
        self.assertIn("cached_prompts", self.codes)
        self.bench(self.serve("sglang"), GSP)
        self.assertIn("cache_misses", self.codes)
        self.bench(self.serve("vllm"), GSP)
        self.assertIn("cache_hits_not_known", self.codes)

    def test_vllms_prefixes(self):
        url = self.serve("sglang")
        repetition = "--prefix-repetition-num-prefixes 3 --prefix-repetition-prefix-len 30 --output-len 2"
        self.bench(url, f"--dataset-name prefix_repetition {repetition} --num-prompts 6")
        self.assertEqual(self.prefixes(30), [2, 2, 2])
        result = self.bench(url, f"{SMALL} --random-prefix-len 7 --num-prompts 4")
        self.assertEqual((self.prefixes(7), result["total_input_tokens"]), ([4], 4 * 27))

    def test_turns_carry_the_servers_replies(self):
        result = self.bench(self.serve("vllm"), f"{SMALL} --multi-turn --num-prompts 2 --max-concurrency 1")
        self.assertEqual(result["completed"], 6)
        second, third = self.sent[-2]["messages"], self.sent[-1]["messages"]
        self.assertEqual(third[:4], [*second, {"role": "assistant", "content": " w w w"}])

    def test_a_mooncake_file_keeps_its_times_lengths_and_blocks(self):
        rows = [(0, 600, [1, 2]), (200, 1030, [1, 3, 4]), (400, 520, [5, 6])]
        keys = ("timestamp", "input_length", "hash_ids")
        (self.home / "m").write_text(lines(dict(zip(keys, row, strict=True), output_length=2) for row in rows))
        result = self.bench(self.serve("sglang"), "--dataset-path m --output-details --mooncake-slowdown-factor 2")
        self.assertEqual((result["dataset_name"], result["input_lens"]), ("mooncake", [600, 1030, 520]))
        self.assertEqual((self.prefixes(512), self.prefixes(520)), ([1, 2], [1, 1, 1]))
        self.assertGreaterEqual(result["start_times"][2], 0.79)

    def test_a_burstgpt_table_leaves_out_failed_requests(self):
        header = "Timestamp,Model,Request tokens,Response tokens,Total tokens,Log Type\r\n"
        (self.home / "b.csv").write_text(
            header + "5,GPT-4,30,2,32,API log\n5,GPT-4,9,0,9,API log\n5.2,GPT-4,8,3,11,API log\n"
        )
        result = self.bench(self.serve("sglang"), "--dataset-path b.csv --output-details")
        self.assertEqual((result["input_lens"], result["output_lens"]), ([30, 8], [2, 3]))

    def test_openai_requests_are_sent_whole(self):
        request = {"messages": [{"role": "user", "content": "a"}], "max_tokens": 2, "tools": [{"type": "function"}]}
        (self.home / "o.jsonl").write_text(lines([request, {"custom_id": "1", "body": request}]))
        self.bench(self.serve("vllm"), "--dataset-name openai --dataset-path o.jsonl --num-prompts 2")
        self.assertEqual([{key: body[key] for key in request} for body in self.sent], [request] * 2)

    def test_adapters_take_turns(self):
        flags = f"{SMALL} --num-prompts 4 --max-concurrency 1 --lora-name a b --lora-request-distribution distinct"
        self.bench(self.serve("sglang"), flags)
        self.assertEqual([body["lora_path"] for body in self.sent], list("abab"))
        self.bench(self.serve("vllm"), flags)
        self.assertEqual([body["model"] for body in self.sent], list("abab"))

    def test_rates_are_swept_and_repeated_with_goodput(self):
        flags = f"{SMALL} --num-prompts 4 --request-rate 50,inf --repeat 2 --goodput ttft:60000"
        runs = self.bench(self.serve("vllm"), flags)["runs"]
        self.assertEqual(
            [(run["request_rate"], run["repeat"]) for run in runs], [(50, 0), (None, 0), (50, 1), (None, 1)]
        )
        self.assertAlmostEqual(runs[0]["request_goodput"], runs[0]["request_throughput"])

    def test_profile_takes_them(self):
        flags = f"--skip-accuracy --profile-workload bench {GSP} --gsp-output-len 9 --request-rate 100,200"
        flags = flags.replace("--gsp-output-len 2 ", "")
        self.stepscope("profile", "--url", self.serve("sglang"), *flags.split())
        self.assertTrue(steps_in(self.traces("concurrency-1-rate-200")[0]))


class Checks(LoadTest):
    def test_a_wait_for_a_slot_is_reported(self):
        flags = f"{SMALL} --num-prompts 12 --request-rate 1000 --max-concurrency 1"
        result = self.bench(self.serve("vllm", "--step-ms", 10), flags, says=["waited for a slot"])
        self.assertTrue(result["offered_rate_missed"])
        self.assertEqual(result["max_concurrent_requests"], 1)
        self.assertGreaterEqual(result["max_output_tokens_per_s"], min(result["output_throughput"], 36))

    def test_a_lack_of_descriptors_is_not_the_servers_fault(self):
        words = [
            STEPSCOPE,
            "bench",
            "--url",
            self.serve("vllm", "--step-ms", 100),
            *SMALL.split(),
            "--num-prompts",
            "90",
        ]
        done = subprocess.run(
            words,
            cwd=self.home,
            capture_output=True,
            text=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (50, 50)),
        )
        self.assertIn("no fault of the server", done.stderr)


class Flags(LoadTest):
    VLLM = "--backend vllm --endpoint /v1/completions --trust-remote-code --random-input-len 40 --num-prompts 5"

    def test_vllms_line_runs_and_its_meanings_are_offered(self):
        url = self.serve("vllm")
        flags = f"{self.VLLM} --random-output-len 2 --save-result --result-filename r.json --metadata tp=1"
        flags += " --percentile-metrics ttft,e2el --metric-percentiles 75 --request-id-prefix r"
        ranged = self.bench(url, flags + " --random-range-ratio 0.8", says=["32 to 40", "InferenceX's", "8 to 72"])
        self.assertIn(ranged["total_input_tokens"], range(160, 200))
        self.assertEqual(self.bench(url, flags)["total_input_tokens"], 200)
        self.assertNotIn("vllm_meanings", self.codes)
        self.assertEqual(self.bench(url, flags + " --as-vllm")["total_input_tokens"], 200)
        saved = json.loads((self.home / "r.json").read_text())
        self.assertEqual((saved["tp"], saved["total_input_tokens"]), ("1", 200))
        self.assertLessEqual({"total_token_throughput", "p75_e2el_ms", "model_id"}, set(saved))
        self.assertIn("r4", self.noted("request_id"))

    def test_lengths_of_another_data_set_are_not_dropped_in_silence(self):
        url = self.serve("vllm")
        self.bench(url, f"{SMALL} --num-prompts 1 --gsp-question-len 9", says=["does not use --gsp-question-len"])
        self.bench(url, f"{GSP} --num-prompts 3 --input-len 9", says=["use --input-len", "use --num-prompts"])
        self.bench(url, f"{GSP} --num-prompts 8")
        self.assertNotIn("unused_flag", self.codes)

    def test_what_we_lack_is_refused_by_name(self):
        for flags in ("--image-count 2", "--dataset-name mmmu", "--backend openai-embeddings"):
            self.stepscope("bench", *flags.split(), status=2, says=["is not supported: "])


class Files(LoadTest):
    def saved_forms(self, rows):
        table = "\r\n".join(";".join(f'"{cell}"' for cell in row) for row in [rows[0], *(row.values() for row in rows)])
        return {
            "windows.jsonl": codecs.BOM_UTF8 + lines(rows).replace("\n", "\r\n").encode(),
            "powershell.jsonl": lines(rows).encode("utf-16"),
            "pandas.jsonl": lines(row | {"score": float("nan")} for row in rows).encode(),
            "array.json.gz": gzip.compress(json.dumps(rows, indent=2).encode()),
            "excel.csv": codecs.BOM_UTF8 + table.encode(),
        }

    def test_prompts_as_people_save_them(self):
        url = self.serve("vllm")
        for name, content in self.saved_forms([{"prompt": "é, b\nc", "output_len": 3.0}]).items():
            (self.home / name).write_bytes(content)
            self.bench(url, f"--dataset-path {name} --num-prompts 1")
            self.assertEqual([(body["prompt"], body["max_tokens"]) for body in self.sent], [("é, b\nc", 3)], name)

    def test_problems_as_people_save_them(self):
        path = self.write_problems(7)
        url = self.serve("vllm", "--answers", path)
        for name, content in self.saved_forms([*map(json.loads, path.read_text().splitlines())]).items():
            (self.home / name).write_bytes(content)
            result = json.loads(self.stepscope("accuracy", "--url", url, "--data-path", name, "--format", "json"))
            self.assertEqual((result["questions"], result["accuracy"]), (2, 1), name)

    def test_odd_rows(self):
        url = self.serve("vllm")
        for name, piece, lengths in (
            ("bom.jsonl", "fine", [256]),
            ("content_parts.jsonl", "Summarise this", [7]),
            ("float_len.jsonl", "c d", [7, 8]),
            ("nan.jsonl", "fine", [256]),
            ("surrogate.jsonl", "cut emoji \ufffd", [256, 256]),
            ("system_first.json", "history of Rome", [23]),
        ):
            self.bench(url, f"--dataset-path {ROOT}/tests/data/prompts/{name} --no-oversample")
            self.assertIn(piece, str(self.sent), name)
            self.assertEqual(sorted(body["max_tokens"] for body in self.sent), lengths, name)


if __name__ == "__main__":
    unittest.main()
