"""What a coding agent has to read, counted with GPT-2's tokenizer, which needs more tokens than today's do."""

import unittest

from common import ROOT, ReportTest, needs_data, real_logs, real_runs
from tokenizers import Tokenizer


class Tokens(ReportTest):
    @classmethod
    def setUpClass(cls):
        cls.tokenizer = Tokenizer.from_pretrained("openai-community/gpt2")

    def count(self, text):
        return len(self.tokenizer.encode(text).ids)

    def test_the_skill_is_short(self):
        self.assertLess(self.count((ROOT / "skills/stepscope/SKILL.md").read_text()), 1500)

    def test_the_samples_triage_is_short(self):
        self.assertLess(
            self.count(self.stepscope("triage", self.sample("run", "--ranks", 8), "--format", "markdown")), 4000
        )

    @needs_data
    def test_the_triage_of_a_real_trace_is_short(self):
        counts = {run.name: self.count(self.stepscope("triage", run, "--format", "markdown")) for run in real_runs()}
        print(counts)
        self.assertLess(max(counts.values()), 4000, counts)

    @needs_data
    def test_the_triage_of_logs_is_short_even_for_a_fleet_or_beside_traces(self):
        run = self.sample("run", "--ranks", 2)
        for paths in ([run / "server.log"], [run / "server.log", run], real_logs()):
            with self.subTest(paths=paths):
                self.assertLess(self.count(self.stepscope("triage", *paths, "--format", "markdown")), 4000)


if __name__ == "__main__":
    unittest.main()
