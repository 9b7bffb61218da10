"""diff of server logs, as a page and against its schema."""

import page_test
import schema_test
from playwright.sync_api import expect


class LogDiff(page_test.PageTest):
    def test_one_server_and_several(self):
        before, after = self.sample("a") / "server.log", self.sample("b", "--seed", 2, "--slower", 10) / "server.log"
        for name, log in ("old", before), ("new", after):
            (self.home / name).mkdir()
            for worker in "first.log", "<b>second.log":
                (self.home / name / worker).write_text(log.read_text())
        for pair, sections in ((before, after), 6), (("old", "new"), 2):
            arguments = ["diff", *pair, "--fail-above", 50]
            self.assertEqual(schema_test.faults("diff", self.stepscope(*arguments, "--format", "json")), [])
            self.stepscope(*arguments, "-o", self.file)
            self.page.goto(self.file.as_uri())
            expect(self.page.locator("main section")).to_have_count(sections)
            expect(self.page.locator("main > p").first).to_contain_text("slower at")
            self.assertIn("▲ slower", self.page.locator("table[aria-label='Batch sizes']").first.inner_text())
            self.use_everything()
        expect(self.page.locator("h2").first).to_contain_text("<b>second")
