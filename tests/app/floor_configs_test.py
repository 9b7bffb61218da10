"""Floors from a model's config alone, and the flags that give the floor's other inputs."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).parents[2]
STEPSCOPE = os.path.abspath(os.environ.get("STEPSCOPE", ROOT / "build/release/bin/stepscope"))
DATA = Path(os.environ.get("STEPSCOPE_DATA", ROOT.parent / "shared/data"))
CONFIGS = ROOT / "tests/data/configs"
needs_data = unittest.skipUnless(DATA.is_dir() or "STEPSCOPE_REQUIRE_DATA" in os.environ, "needs the public data")

EXPERT_COUNTS = ("num_experts", "n_routed_experts", "num_local_experts")
EXPERTS_USED = ("num_experts_per_tok", "num_experts_per_token", "top_k_experts")
SMALL = {
    "model_type": "llama",
    "hidden_size": 1000,
    "num_hidden_layers": 2,
    "num_attention_heads": 8,
    "vocab_size": 1000,
    "intermediate_size": 4000,
}


class FloorTest(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.home = Path(folder.name)
        self.trace = self.write("trace.json", json.loads((CONFIGS / "one_rank_decode.json").read_text()))

    def write(self, name, content):
        (self.home / name).write_text(json.dumps(content))
        return self.home / name

    def explain(self, config, *flags, status=0):
        if isinstance(config, dict):
            config = self.write("model.json", config)
        line = [STEPSCOPE, "explain", self.trace, "--only", "floor", "--model-config", config, *flags]
        result = subprocess.run(line, capture_output=True, text=True)
        self.assertEqual(result.returncode, status, result.stderr)
        return result.stderr if status else result.stdout

    def floor(self, config, *flags, context=4096):
        report = json.loads(self.explain(config, "--context", str(context), "--format", "json", *flags))
        self.assertTrue(report["traces"][0]["floor"], report["traces"][0]["floor_notes"])
        return report["traces"][0]["floor"][0]

    def parts(self, config, *flags, **more):
        return {part["role"]: part for part in self.floor(config, *flags, **more)["parts"]}

    def megabytes(self, config, *flags, **more):
        parts = self.parts(config, *flags, **more)
        return {role: part["bytes"] and round(part["bytes"] / 1e6, 1) for role, part in parts.items()}

    def assert_has(self, found, **wanted):
        self.assertEqual({role: found.get(role, "absent") for role in wanted}, wanted)


class Architectures(FloorTest):
    def test_small_configs(self):
        hybrid = {"attention": 8.4, "experts": 100.7, "linear_attention": 4.2}
        cases = {
            "low_rank_fp4_experts.json": {"qkv": 83.9, "attention_output": 100.7, "experts": 107.0},
            "hybrid_pattern_ok.json": hybrid,
            "hybrid_block_types.json": hybrid,
            "hybrid_infinity.json": hybrid,
            "hybrid_no_layer_count.json": hybrid,
            "quark_per_layer.json": {"qkv": 50.3, "attention_output": 33.6, "experts": 107.0},
            "implied_shared_expert.json": {"shared_experts": 402.7},
            "new_activation.json": {"experts": 402.7},
            "modelopt_mixed": {"qkv": 50.3, "attention_output": 33.6, "gate_up": 151.0, "down": 75.5},
            "gemma_defaults.json": {"qkv": 201.3, "attention_output": 100.7, "gate_up": 805.3, "down": 402.7},
            "gemma_moe.json": {"experts": 201.3, "gate_up": 134.2, "attention_output": 83.9},
            "mistral_native": {"qkv": 100.7, "gate_up": 536.9},
        }
        for name, wanted in cases.items():
            with self.subTest(name):
                self.assert_has(self.megabytes(CONFIGS / name), **wanted)

    def test_a_key_that_is_not_understood_makes_its_part_unknown(self):
        cases = {
            "q_lora_rank": {"qkv", "attention", "attention_output"},
            "ffn_rank": {"gate_up", "down"},
            "num_tiny_experts": {"gate_up", "down"},
            "local_window": {"attention"},
            "num_unique_layers": {"qkv", "attention", "attention_output", "gate_up", "down"},
            "bottleneck_dim": set(),
        }
        for key, roles in cases.items():
            with self.subTest(key):
                floor = self.floor({**SMALL, key: 4})
                self.assertEqual({part["role"] for part in floor["parts"] if part["bytes"] is None}, roles)
                self.assertIn(key, " ".join(floor["notes"]))
                self.assertFalse(floor["complete"])
        self.assertTrue(self.floor({**SMALL, "ffn_rank": None, "rotary_dim": 64, "top_k": 50})["complete"])

    def test_chunked_attention_is_known_only_within_one_chunk(self):
        config = CONFIGS / "implied_shared_expert.json"
        self.assert_has(self.megabytes(config), attention=67.1)
        self.assert_has(self.megabytes(config, context=9000), attention=None)

    def test_quantisation_by_module(self):
        def mixed(name):
            return {"quant_algo": "MIXED_PRECISION", "quantized_layers": {name: {"quant_algo": "FP8"}}}

        groups = {
            "a": {"targets": ["Linear"], "weights": {"num_bits": 8, "type": "float"}},
            "b": {"targets": ["re:.*down_proj"], "weights": {"num_bits": 4, "type": "int"}},
        }
        cases = [
            ({"quant_algo": "W4A8_NVFP4_FP8"}, 4.5),
            ({"quant_algo": "W4A8_MXFP4_FP8"}, 4.2),
            (mixed("model.layers.0.mlp.down_proj"), 12),
            (mixed("layers.0.feed_forward.w2"), 12),
            (mixed("layers.0.channel_mix.value"), None),
            ({"quant_method": "compressed-tensors", "config_groups": groups}, 4),
            ({"quant_method": "gptq", "bits": 8, "dynamic": {"+:.*layers\\.0\\..*": {"bits": 4}}}, 6),
            ({"bits": 4}, None),
        ]
        for description, down in cases:
            with self.subTest(description):
                self.assert_has(self.megabytes({**SMALL, "quantization_config": description}), down=down)


@needs_data
class PublicModels(FloorTest):
    def test_parameters_add_up_to_the_published_count(self):
        # In billions, from the models' names or as recalled from their cards. Some include a vision tower.
        published = {
            "MiniMaxAI--MiniMax-M3": 428,
            "XiaomiMiMo--MiMo-V2-Flash": 309,
            "deepseek-ai--DeepSeek-V4-Flash": 284,
            "google--gemma-4-26B-A4B": 25.2,
            "meta-llama--Llama-4-Scout-17B-16E-Instruct": 109,
            "moonshotai--Kimi-K2.5": 1026,
            "moonshotai--Kimi-K3": 2800,
            "nvidia--Llama-3_3-Nemotron-Super-49B-v1": 49.9,
            "nvidia--NVIDIA-Nemotron-3-Super-120B-A12B-FP8": 120,
            "nvidia--NVIDIA-Nemotron-3.5-Lightning-30B-A3B-NVFP4": 31.6,
            "nvidia--Nemotron-H-56B-Base-8K": 56,
            "nvidia--Qwen3.6-27B-NVFP4": 27,
            "stepfun-ai--Step-3.7-Flash-FP8": 196,
            "zai-org--GLM-5.2-FP8": 744,
        }
        for name, billions in published.items():
            with self.subTest(name):
                folder = DATA / "newer_model_configs" / name
                config = json.loads((folder / "config.json").read_text())
                config = config.get("text_config", config)
                # Each weight costs 2 FLOP for a token, whatever its format.
                weights = {role: (part["flops"] or 0) / 2 for role, part in self.parts(folder).items()}
                total = sum(count for role, count in weights.items() if role not in ("attention", "linear_attention"))
                total += 0 if config.get("tie_word_embeddings") else weights["lm_head"]
                if "experts" in weights:
                    experts = weights["router"] / config["hidden_size"]  # Those of all layers.
                    each_layer = next(config[key] for key in config if key in EXPERT_COUNTS)
                    used = next(config[key] for key in config if key in EXPERTS_USED)
                    latent = config.get("moe_latent_size") or config.get("routed_expert_hidden_size") or 0
                    projections = experts / each_layer * 2 * latent * config["hidden_size"]
                    total += (weights["experts"] - projections) * (each_layer / used - 1)
                self.assertAlmostEqual(total / 1e9, billions, delta=0.02 * billions)

    def test_every_weight_is_known_in_its_format(self):
        formats = {
            "deepseek-ai--DeepSeek-V4-Flash": {"qkv": "fp8", "experts": "mxfp4", "lm_head": "bf16"},
            "nvidia--DeepSeek-V4-Flash-NVFP4": {"qkv": "fp8", "experts": "nvfp4", "shared_experts": "fp8"},
            "sgl-project--DeepSeek-V4-Flash-FP8": {"qkv": "fp8", "experts": "fp8"},
            "nvidia--GLM-5.2-NVFP4": {"qkv": "bf16", "experts": "nvfp4"},
            "nvidia--Gemma-4-26B-A4B-NVFP4": {"gate_up": "bf16", "experts": "nvfp4"},
            "moonshotai--Kimi-K3": {"qkv": "bf16", "experts": "mxfp4", "gate_up": "bf16"},
            "nvidia--NVIDIA-Nemotron-3.5-Lightning-30B-A3B-NVFP4": {"experts": "nvfp4", "lm_head": "nvfp4"},
            "nvidia--Qwen3.6-27B-NVFP4": {"qkv": "fp8", "down": "nvfp4", "lm_head": "nvfp4"},
        }
        for folder in sorted((DATA / "newer_model_configs").iterdir()):
            with self.subTest(folder.name):
                parts = self.parts(folder)
                sparse = any(name in folder.name for name in ("V4", "GLM-5", "M3"))
                unknown = [role for role, part in parts.items() if part["bytes"] is None]
                self.assertEqual(unknown, ["attention"] if sparse else [])
                self.assert_has({role: part["format"] for role, part in parts.items()}, **formats.get(folder.name, {}))

    def test_deepseek_v4(self):
        found = self.megabytes(DATA / "newer_model_configs/deepseek-ai--DeepSeek-V4-Flash")
        self.assertEqual(
            [round(found[role], -1) for role in ("qkv", "attention_output", "experts")], [1710, 2890, 3450]
        )

    def test_attention_dp_is_found_from_the_collectives_or_given(self):
        self.trace = DATA / "unmarked/deepep_base/forward_decode_4"
        config = DATA / "model_configs/DeepSeek-R1"
        for flags in ([], *(["--parallel", sizes] for sizes in ("dp=8,ep=8", "tp=8,dp=8,ep=8", "ep=8", "tp=8"))):
            with self.subTest(flags):
                found = self.megabytes(config, "--batch", "128", *flags, context=16)
                self.assert_has(found, attention_output=7675.6, shared_experts=2554.3, experts=2554.3)
        self.assertIn("needs at least 16 ranks", self.explain(config, "--parallel", "tp=16"))
        self.assertIn("needs a multiple of 3 ranks", self.explain(config, "--parallel", "tp=3"))
        self.assertNotIn("--model-config", self.explain(config, "--parallel", "tp=16"))
        text = " ".join(self.explain(config, "--batch", "128").split())
        self.assertRegex(text, r"128 requests\. If tokens spread evenly .*? MBU 19\.\d%")


@needs_data
@unittest.skipUnless("STEPSCOPE_MORE_TRACES" in os.environ, "needs the further traces")
class Contradictions(FloorTest):
    def report(self, command, name, config, *flags):
        line = [STEPSCOPE, command, Path(os.environ["STEPSCOPE_MORE_TRACES"]) / name, "--model-config", config, *flags]
        return " ".join(subprocess.run(line, capture_output=True, text=True, check=True).stdout.split())

    def test_a_config_must_fit_the_weights_in_the_log(self):
        for model, fits in (("Qwen3-8B", False), ("DeepSeek-R1", True)):
            text = self.report("triage", "sglang_steady", DATA / "model_configs" / model, "--gpu", "MI300X")
            self.assertEqual("does not fit the server" not in text, fits, text)

    def test_a_config_of_another_generation_gives_no_advice_on_kernels(self):
        config = DATA / "model_configs/Qwen3-0.6B"
        self.assertNotIn("far less efficient", self.report("triage", "vllm_rtx3060_graph", config))
        self.assertIn("runs Qwen2ForCausalLM", self.report("explain", "vllm_rtx3060_graph", config, "--only", "floor"))

    def test_even_routing_is_not_charged_if_the_experts_are_faster(self):
        config = DATA / "model_configs/DeepSeek-R1"
        for batch in ("16", "64"):
            text = self.report("explain", "sglang_h200_decode", config, "--only", "floor", "--batch", batch)
            self.assertIn("the measured times rule out", text)
            self.assertNotIn("if routing is even", text)

    def test_too_low_a_bandwidth_is_suspected(self):
        sizes = {"hidden_size": 1536, "intermediate_size": 8960, "num_attention_heads": 12, "num_key_value_heads": 2}
        model = {"model_type": "qwen2", "num_hidden_layers": 28, "vocab_size": 151936, **sizes}
        config = self.write("model.json", model)
        for rate in ("300GB/s", "36GB/s"):
            text = self.report("explain", "vllm_rtx3060_graph", config, "--only", "floor", "--bandwidth", rate)
            self.assertIn("check --bandwidth", text.lower())
            self.assertNotIn("GPU's cache", text)


class Inputs(FloorTest):
    def bandwidth(self, device, *flags):
        trace = json.loads(self.trace.read_text())
        trace["deviceProperties"][0].update(device)
        self.write("trace.json", trace)
        floor = self.floor(SMALL, *flags)
        return floor["mbu"] and round(floor["bytes"] / floor["floor_ns"], -1)

    def test_gpus(self):
        self.assertEqual(self.bandwidth({"name": "NVIDIA GeForce RTX 3060", "numSms": 28}), 360)
        self.assertEqual(self.bandwidth({"name": "NVIDIA RTX A5000", "numSms": 64}), 770)
        self.assertIsNone(self.bandwidth({"name": "NVIDIA GeForce RTX 3060 Laptop GPU", "numSms": 30}))
        for rate in ("340GB/s", "0.34 TB/s", "340"):
            self.assertEqual(self.bandwidth({}, "--bandwidth", rate), 340)

    def test_a_wrong_number_of_units_is_told_from_a_partition(self):
        card = {"name": "NVIDIA H100 80GB HBM3", "numSms": 16, "totalGlobalMem": 85017493504}
        self.assertEqual(self.bandwidth(card), 3350)
        self.assertIsNone(self.bandwidth({**card, "totalGlobalMem": 10 << 30}))
        self.assertIsNone(self.bandwidth({"name": "AMD Instinct MI300X", "numSms": 38, "totalGlobalMem": 192 << 30}))

    def test_layouts(self):
        config = CONFIGS / "implied_shared_expert.json"
        for layout, output, experts in [
            ("tp=4", 16.8, 100.7),
            ("tp=2,dp=2,ep=4", 33.6, 100.7),
            ("ep=4,dp=4", 67.1, 100.7),
        ]:
            with self.subTest(layout):
                self.assert_has(self.megabytes(config, "--parallel", layout), attention_output=output, experts=experts)

    def test_settings_that_divide_one_part_differently(self):
        config = CONFIGS / "implied_shared_expert.json"
        self.write("server_args.json", {"tp_size": 8})
        self.assert_has(self.megabytes(config), shared_experts=50.3, attention=16.8)
        self.write("server_args.json", {"tp_size": 8, "moe_a2a_backend": "deepep", "decode_context_parallel_size": 2})
        self.assert_has(self.megabytes(config), shared_experts=402.7, attention=8.4)

    def test_bad_flags(self):
        for layout in ("8", "tp=0", "tp=2,tp=4", "cp=2", "tp=x", ""):
            self.assertIn("as in tp=4,dp=2", self.explain(SMALL, "--parallel", layout, status=2))
        for rate in ("4.8", "fast", "nan", "1.2.3TB/s", "900MB/s"):
            self.assertIn("as in 360GB/s", self.explain(SMALL, "--bandwidth", rate, status=2))


if __name__ == "__main__":
    unittest.main()
