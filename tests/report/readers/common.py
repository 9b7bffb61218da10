"""What the tests of the reports share: the serving harness, the public traces and the synthetic sample."""

import importlib.util
import os
import shutil
import unittest
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

ROOT = Path(__file__).resolve().parents[3]
DATA = Path(os.environ.get("STEPSCOPE_DATA", ROOT / "../shared/data")).resolve()
needs_data = unittest.skipUnless(DATA.is_dir(), f"needs the public traces in {DATA}")


def harness_of(folder):
    spec = importlib.util.spec_from_file_location(
        f"{Path(folder).name}_harness", ROOT / "tests" / folder / "harness.py"
    )
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def real_runs():
    """All but the front end's trace, which holds nothing to report."""
    return sorted(path for path in (DATA / "traces").iterdir() if path.is_dir() and path.name != "vllm_frontend")


def real_logs():
    return sorted([*DATA.glob("logs/*/server.log.gz"), *DATA.glob("server/*")])


class ReportTest(harness_of("serving/profile").EngineTest):
    def sample(self, name="sample", *flags):
        self.stepscope("sample", name, *flags)
        return self.home / name

    def bench(self, *flags):
        """The arguments of a short benchmark of a mock."""
        load = "--num-prompts 4 --random-input 16 --random-output 4 --random-range-ratio 1".split()
        return ["bench", "--url", self.serve("sglang"), *load, *flags]


class BrowserTest(ReportTest):
    @classmethod
    def setUpClass(cls):
        playwright = sync_playwright().start()
        cls.addClassCleanup(playwright.stop)
        cls.browser = playwright.chromium.launch(executable_path=os.environ.get("CHROMIUM", shutil.which("chromium")))
        cls.addClassCleanup(cls.browser.close)
        expect.set_options(timeout=30_000)

    def setUp(self):
        super().setUp()
        self.page = self.browser.new_page(viewport={"width": 1400, "height": 900})
        self.addCleanup(self.page.close)
