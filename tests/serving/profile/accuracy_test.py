import functools
import json
import threading
import unittest
from http.server import HTTPServer, SimpleHTTPRequestHandler

from harness import GSM8K, EngineTest


class QuietFiles(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        self.server.requests += 1


class Accuracy(EngineTest):
    def accuracy(self, url, *flags, **expected):
        return json.loads(self.stepscope("accuracy", "--url", url, "--format", "json", *flags, **expected))

    def mirror_of(self, path):
        self.mirror = HTTPServer(("127.0.0.1", 0), functools.partial(QuietFiles, directory=path.parent))
        self.mirror.requests = 0
        threading.Thread(target=self.mirror.serve_forever, args=[0.02], daemon=True).start()
        self.addCleanup(self.mirror.server_close)
        self.addCleanup(self.mirror.shutdown)
        return ("--download", "--download-url", f"http://127.0.0.1:{self.mirror.server_port}/{path.name}")

    def test_shots_are_shown_and_never_scored(self):
        problems = self.write_problems(9)
        for program in ("sglang", "vllm", "tokenspeed"):
            url = self.serve(program, "--answers", problems)
            result = self.accuracy(url, "--data-path", problems, says=["the shots leave only 4"])
            self.assertEqual((result["accuracy"], result["invalid"], result["questions"]), (1, 0, 4))
            self.assertEqual([answer["given"] for answer in result["answers"]], [-5.5, -6.5, -7.5, -8.5])
        self.assertEqual({body["prompt"].count("####") for body in self.bodies("/v1/completions")}, {5})

    def test_without_data_it_says_that_the_problems_are_not_gsm8k(self):
        result = self.accuracy(self.serve("vllm"), "--num-q", 3, "--min-accuracy", 0.5, status=1, says=["not GSM8K"])
        self.assertEqual((result["dataset"], result["accuracy"], result["passed"]), ("generated", 0, False))

    def test_a_refused_question_is_not_a_wrong_answer(self):
        url = self.serve("vllm", "--context", 300, "--fault", "hides-context")
        self.stepscope("accuracy", "--url", url, "--num-q", 2, status=3, says=["longer than the model's context"])

    def test_a_download_with_the_wrong_checksum_is_not_kept(self):
        flags = self.mirror_of(self.write_problems(9))
        self.stepscope("accuracy", "--url", self.serve("vllm"), *flags, status=3, says=["checksum"])
        self.assertEqual(list(self.home.rglob("test.jsonl")), [])

    @unittest.skipUnless(GSM8K.exists(), "needs the public GSM8K file; set STEPSCOPE_DATA")
    def test_gsm8k_is_downloaded_once_and_then_found(self):
        url, flags = self.serve("sglang", "--answers", GSM8K, "--step-ms", 0), self.mirror_of(GSM8K)
        for more in (flags, flags, ()):
            result = self.accuracy(url, "--num-questions", 20, *more)
            self.assertEqual((result["dataset"], result["accuracy"]), ("gsm8k", 1))
        self.assertEqual(self.mirror.requests, 1)


if __name__ == "__main__":
    unittest.main()
