"""The page of a server's log in headless Chromium, and the page of `history`, which shares its charts."""

import json
import shutil
import unittest

import page_test
from common import ROOT
from playwright.sync_api import expect

CRASH = f"""\
[2026-01-05 09:26:10] Scheduler hit an exception: Traceback (most recent call last):
  File "{page_test.HOSTILE}", line 1, in run
RuntimeError: {page_test.HOSTILE}
[2026-01-05 09:26:10] Received sigquit from a child process. It usually means the child failed.
"""


class ServerPage(page_test.PageTest):
    def test_a_finding_leads_to_its_phase_and_the_charts_read_out(self):
        log = self.sample("run", "--ranks", 1, "--layers", 1, "--steps", 2) / "server.log"
        report = json.loads(self.stepscope("triage", log, "--format", "json"))
        limits = report["servers"][0]["phases"][-1]["limits"]
        self.open("triage", log, lead="findings")
        expect(self.page.locator(".summary")).to_contain_text(report["summary"])
        expect(self.page.locator("main")).to_contain_text("The log is synthetic")
        expect(self.page.locator("#load figure")).to_have_count(4)
        self.assertEqual(self.page.locator(".findings h3").all_inner_texts(), [f["title"] for f in report["findings"]])

        self.page.get_by_role("link", name="Show its phase").first.press("Enter")
        expect(self.page.locator("#load")).to_be_focused()
        expect(self.page.locator("#phases tr.marked")).to_contain_text("cache_eviction")
        chart = self.page.get_by_role("group", name="Queue")
        chart.press("End")
        expect(self.page.locator("#load")).to_contain_text("2026-01-05 09:25:5")
        expect(self.page.locator("#load")).to_contain_text("Phase: " + ", ".join(limits))
        chart.hover()
        expect(self.page.locator("#tip")).to_contain_text("requests waiting")

        self.page.set_viewport_size({"width": 400, "height": 800})
        self.page.wait_for_function("() => document.querySelector('#load svg').viewBox.baseVal.width < 400")
        self.assertEqual(self.page.evaluate("document.documentElement.scrollWidth"), 400)

    def test_servers_and_traces_share_a_page_and_a_logs_text_stays_text(self):
        run = self.sample("run", "--ranks", 1, "--layers", 2, "--steps", 3)
        shutil.move(run / "server.log", self.home / "a.log")
        (self.home / "b.log").write_text((self.home / "a.log").read_text() + CRASH)
        self.open("triage", "a.log", "b.log", run, lead="findings")
        cards = self.page.locator(".findings li")
        expect(cards.first).to_contain_text("</script><img src=x onerror=alert(1)>")
        expect(cards.last).to_contain_text("gain")
        expect(self.page.locator("#load svg.chart .crash")).to_have_count(4)
        self.page.get_by_role("combobox", name="Server").select_option(index=0)
        expect(self.page.locator("#load .crash")).to_have_count(0)
        self.use_everything()
        self.assertEqual((self.page.locator("img").count(), self.page.locator("script").count()), (0, 2))

    def test_a_historys_charts_mark_its_incidents(self):
        shutil.copytree(ROOT / "tests/data/history_0.1.0", self.home / "history")
        self.open("history", "history", "--from", "2020-01-01", lead="incidents")
        chart = self.page.get_by_role("group", name="Requests")
        chart.press("End")
        expect(self.page.locator("#figures")).to_contain_text("running 4")
        chart.locator(".band").last.click()
        expect(self.page.locator("#evidence")).to_contain_text("The engine has stalled")


if __name__ == "__main__":
    unittest.main()
