"""The sections about single requests on the pages of `bench` and `triage`, in headless Chromium."""

import json
import re
import subprocess
import sys
import unittest

import page_test
from common import ROOT
from playwright.sync_api import expect

# Returns the number of the canvas's pixels that have the colour of "behind another prefill".
WAITING_PIXELS = """async (canvas) => {
    await new Promise(requestAnimationFrame);
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext('2d');
    copy.drawImage(canvas, 0, 0);
    const {data} = copy.getImageData(0, 0, canvas.width, canvas.height);
    return new Uint32Array(data.buffer).filter((pixel) => pixel === 0xff1e54d9).length;
}"""


class RequestPageTest(page_test.PageTest):
    def setUp(self):
        super().setUp()
        self.canvas = self.page.locator("#requests canvas")
        self.inspector = self.page.locator("#requests .inspector")
        self.selected = self.inspector.locator("h4").first

    def go_to(self, request):
        box = self.page.get_by_label("Go to a request’s id")
        box.fill(request)
        box.press("Enter")


class Triage(RequestPageTest):
    def open_simulated(self, count):
        """Returns the JSON report."""
        result = self.home / "result.jsonl"
        subprocess.run([sys.executable, "-B", ROOT / "bench/simulated_result.py", str(count), result], check=True)
        self.open("triage", result, lead="findings")
        return json.loads(self.stepscope("triage", result, "--format", "json"))

    def victim_in(self, report):
        return next(request for request in report["requests"]["slowest"] if request["held_up_by"])

    def test_the_page_says_what_the_json_says(self):
        report = self.open_simulated(200)
        requests = report["requests"]
        expect(self.page.locator(".summary")).to_contain_text(requests["verdict"])
        self.assertEqual(self.page.locator(".findings h3").all_inner_texts(), [f["title"] for f in report["findings"]])
        expect(self.page.locator(".findings li").first).to_contain_text(f"harmed {report['findings'][0]['requests']} ")
        self.assertEqual(self.column("Slowest requests", 1), [request["id"] for request in requests["slowest"]])
        rows = self.page.evaluate("""() => {
            const data = JSON.parse(document.getElementById('data').textContent);
            const rows = new RequestRows(data.server_views[0].requests);
            return Object.fromEntries(rows.ids.map((id, row) =>
                [id, {parts: rows.partsOf(row), culprits: rows.culpritsOf(row).map((blame) => rows.ids[blame.row])}]));
        }""")
        self.assertEqual(len(rows), 200)
        for request in requests["slowest"]:
            drawn = rows[request["id"]]
            self.assertEqual(drawn["culprits"], request["held_up_by"])
            self.assertEqual([part["part"] for part in drawn["parts"]], [part["part"] for part in request["parts"]])
            for ours, theirs in zip(drawn["parts"], request["parts"], strict=True):
                self.assertAlmostEqual(ours["ns"], theirs["ns"], delta=10_000)
        self.use_everything()

    def test_a_slow_request_leads_to_its_culprit_and_back(self):
        victim = self.victim_in(self.open_simulated(200))
        culprit = victim["held_up_by"][0]
        self.assertEqual(int(culprit) % 40, 0)
        self.page.locator("#slowest td:first-child").get_by_role("link", name=victim["id"], exact=True).click()
        expect(self.canvas).to_be_in_viewport()
        expect(self.selected).to_have_text(f"Request {victim['id']}")
        expect(self.inspector).to_contain_text("Held up by")
        self.inspector.get_by_role("button", name=f"Request {culprit}", exact=True).click()
        expect(self.selected).to_have_text(f"Request {culprit}")
        expect(self.inspector).to_contain_text(re.compile(r"6,000 in.*It held up \d+ requests?"))
        self.inspector.get_by_role("button", name="Back to").click()
        expect(self.selected).to_have_text(f"Request {victim['id']}")
        self.canvas.press("ArrowLeft")
        expect(self.selected).to_have_text(f"Request {culprit}")
        self.canvas.press("ArrowDown")
        expect(self.selected).to_have_text(f"Request {int(culprit) + 1}")

    def test_a_click_selects_the_row_under_the_pointer(self):
        self.open_simulated(20)
        for number in (1, 7, 20):
            self.canvas.click(position={"x": 300, "y": 24 + 18 * (number - 0.5)})
            expect(self.selected).to_have_text(f"Request {number}")
        self.go_to("1")
        expect(self.inspector).to_contain_text("2026-01-05 08:00:00.000")
        self.canvas.press("Escape")
        expect(self.selected).to_contain_text("Click a request")

    def test_waits_are_painted_in_both_themes_and_a_chart_opens_its_highest_point(self):
        slowest = self.open_simulated(200)["requests"]["slowest"][0]
        for scheme in ("light", "dark"):
            self.page.emulate_media(color_scheme=scheme)
            self.assertGreater(self.canvas.evaluate(WAITING_PIXELS), 20)
        expect(self.page.locator("#first-tokens figure")).to_have_count(2)
        self.page.locator("#first-tokens .scatter").first.press("Enter")
        expect(self.selected).to_have_text(f"Request {slowest['id']}")
        self.page.set_viewport_size({"width": 400, "height": 800})
        self.page.wait_for_function("() => document.documentElement.scrollWidth === 400")

    def test_100000_requests_are_all_there_in_few_elements(self):
        self.open_simulated(100_000)
        expect(self.page.locator("#requests")).to_contain_text("the time around the longest wait")
        self.assertGreater(self.canvas.evaluate(WAITING_PIXELS), 20)
        self.page.get_by_role("button", name="Reset").click()
        expect(self.page.locator("#requests output")).to_contain_text("100,000 requests in view")
        expect(self.page.locator("#requests")).not_to_contain_text("has room for")
        self.assertLess(self.page.locator("*").count(), 2000)
        self.go_to("99960")
        expect(self.inspector).to_contain_text("6,000 in")

    def test_a_larger_table_keeps_the_slowest_with_their_culprits_and_says_so(self):
        victim = self.victim_in(self.open_simulated(210_000))
        expect(self.page.locator("#requests")).to_contain_text(re.compile(r"has room for [\d,]+ of the 210,000"))
        self.go_to(victim["id"])
        self.canvas.press("ArrowLeft")
        expect(self.selected).to_have_text(f"Request {victim['held_up_by'][0]}")


class Bench(RequestPageTest):
    def test_one_run_has_every_request_and_the_slo(self):
        self.open(*self.bench("--goodput", "ttft:60000"))
        expect(self.page.locator("#requests output")).to_contain_text("4 requests in view")
        expect(self.page.locator("#first-tokens .slo")).to_have_count(2)
        self.go_to("3")
        expect(self.inspector).to_contain_text("16 in")
        self.use_everything()

    def test_a_sweep_draws_the_slo_and_shows_the_chosen_run(self):
        self.open(*self.bench("--max-concurrency", "1,2", "--goodput", "ttft:60000"))
        expect(self.page.locator("main > .summary")).to_contain_text("that met the SLOs is concurrency 2")
        expect(self.page.locator("#sweep .slo")).to_have_count(2)  # They are the needed share, and the limit on TTFT.
        self.assertEqual(self.page.locator("#runs tr.marked > :first-child").all_inner_texts(), ["2"])
        for index in (0, 1):
            self.page.get_by_role("combobox", name="Run").select_option(index=index)
            expect(self.page.locator("#requests h2")).to_contain_text(f"Load {index + 1}")
        self.use_everything()

    def test_a_sweep_that_never_meets_the_slo_marks_no_load(self):
        self.open(*self.bench("--max-concurrency", "1,2", "--goodput", "ttft:0.001"))
        expect(self.page.locator("#sweep .slo")).to_have_count(2)
        expect(self.page.locator(".within-slo, #runs tr.marked")).to_have_count(0)


if __name__ == "__main__":
    unittest.main()
