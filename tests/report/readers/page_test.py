"""The HTML report in headless Chromium. Every test also fails on a console error or a network request."""

import gzip
import json
import re
import unittest

from common import DATA, BrowserTest, needs_data, real_runs
from playwright.sync_api import expect

HOSTILE = "</script><img src=x onerror=alert(1)><!--{{script}}&amp;\u2028"


class PageTest(BrowserTest):
    def setUp(self):
        super().setUp()
        self.file = self.home / "report.html"
        self.troubles = []
        self.page.on("console", lambda message: self.troubles.append(message.text))
        self.page.on("pageerror", lambda error: self.troubles.append(error.stack))
        self.page.on("dialog", lambda dialog: (self.troubles.append("a dialog"), dialog.dismiss()))
        self.page.on("request", lambda sent: sent.url == self.file.as_uri() or self.troubles.append(sent.url))

    def tearDown(self):
        self.page.evaluate("new Promise(requestAnimationFrame)")
        self.assertEqual(self.troubles, [])

    def open(self, *arguments, lead=None):
        self.stepscope(*arguments, "--format", "html", "-o", self.file)
        self.assertLess(self.file.stat().st_size, 10_000_000)
        self.page.goto(self.file.as_uri())
        lead = lead or ("budget" if arguments[0] in ("triage", "explain") else "findings")
        expect(self.page.locator("main section").first).to_have_id(lead)

    def use_everything(self):
        """Follows every link and presses every choice, in every stage, then opens whatever opens."""
        self.page.evaluate("""async () => {
            const all = (selector) => [...document.querySelectorAll(selector)];
            for (const stage of [...all('header .choice button'), null]) {
                stage?.click();
                for (const node of all('main .choice button, main input[type=checkbox]')) {
                    node.click();
                    await new Promise(requestAnimationFrame);
                }
            }
            for (const selector of ['.links a', 'nav a', 'summary', '.opener']) {
                for (const node of all(selector)) node.click();
            }
        }""")
        self.assertNotRegex(self.page.locator("main").inner_text(), r"\bNaN\b|\bundefined\b|\[object |\bInfinity\b")

    def column(self, table, index):
        return self.page.locator(f"table[aria-label='{table}'] > tbody > tr > :nth-child({index})").all_inner_texts()

    def titles(self, table):
        return self.page.locator(f"table[aria-label='{table}']").first.locator("> thead th").all_text_contents()

    def data(self):
        return json.loads(self.page.locator("#data").text_content())


class Sample(PageTest):
    def setUp(self):
        super().setUp()
        self.open("triage", self.sample())
        self.canvas, self.inspector = self.page.locator("canvas"), self.page.locator(".inspector")

    def in_view(self):
        number, unit = self.page.locator("output").inner_text().split()[:2]
        return float(number) * {"ns": 1, "µs": 1e3, "ms": 1e6}[unit]

    def test_findings_are_triages_and_link_to_their_evidence(self):
        findings = json.loads(self.stepscope("triage", "sample", "--format", "json"))["findings"]
        self.assertEqual(self.page.locator(".findings h3").all_inner_texts(), [one["title"] for one in findings])
        self.page.get_by_role("link", name="Fusion table").first.click()
        expect(self.page.locator("#fusion tr.marked")).to_be_in_viewport()
        self.page.locator(".findings li", has_text="waits for one slow CPU function").get_by_text(
            "In the timeline"
        ).click()
        expect(self.inspector).to_contain_text("Gap: host launched late")
        expect(self.inspector).to_contain_text("build_grammar_mask")

    def test_the_budget_and_idle_time_are_the_chosen_stages(self):
        shown = set()
        for stage in json.loads(self.stepscope("triage", "sample", "--format", "json"))["traces"][0]["stages"]:
            self.page.locator("header").get_by_role("button", name=stage["stage"]).click()
            expect(self.page.locator("#budget")).to_contain_text(f"{stage['period_ns'] / 1e6:.3g} ms")
            shown.add(self.page.locator("#idle table").first.inner_text())
        self.assertEqual(len(shown), 2)

    def test_a_declared_column_needs_no_script_of_its_own(self):
        data = self.data()
        data["columns"]["kernels"].append({"key": "queued_ns", "title": "Queued", "kind": "time"})
        for stage in data["traces"][0]["triage"]["stages"]:
            for row in stage["kernels"]:
                row["queued_ns"] = 1500
        text = json.dumps(data).replace("<", "\\u003c")
        self.file.write_text(re.sub(r'(?<=id="data">)[^<]*', lambda _: text, self.file.read_text(), count=1))
        self.page.reload()
        self.assertEqual(self.titles("Kernels")[-1], "Queued")
        self.assertEqual(set(self.column("Kernels", len(self.titles("Kernels")))), {"1.50 µs"})

    def test_titles_and_head_are_the_texts(self):
        markdown = self.stepscope("triage", "sample", "--format", "markdown", "--min-share", 0)
        for table in ("Kernels", "Overlap", "Fusion"):
            titles = [title for title in self.titles(table) if title != "Mean"]
            self.assertIn(f"|{'|'.join(titles)}|\n", markdown)
        busy = re.search(r"GPU busy: (.*%.*)", markdown)[1]
        expect(self.page.locator("main > .tiles")).to_contain_text(busy)

    def test_ranks_are_on_one_clock(self):
        expect(self.page.locator("#timeline")).to_contain_text("Ranks are aligned by the ends of their collectives")

    def test_tables_sort_and_search(self):
        self.page.locator("#kernels").get_by_role("button", name="Launches").click()
        launches = [int(text.replace(",", "")) for text in self.column("Kernels", 6)]
        self.assertEqual(launches, sorted(launches, reverse=True))
        self.assertGreater(launches[0], launches[-1])
        self.page.get_by_label("Search kernels").fill("RADIXATTENTION")
        self.assertEqual(set(self.column("Kernels", 2)), {"attention", "kv cache"})

    def test_the_timeline_zooms_by_button_key_and_wheel(self):
        whole = self.in_view()
        self.page.get_by_label("Zoom in").click()
        self.assertAlmostEqual(self.in_view() / whole, 0.5, delta=0.01)
        self.canvas.press("w")
        self.assertAlmostEqual(self.in_view() / whole, 1 / 3, delta=0.01)
        self.canvas.press("0")
        self.assertEqual(self.in_view(), whole)
        before = self.page.locator("output").inner_text()
        self.canvas.hover()
        self.page.keyboard.down("Control")
        self.page.mouse.wheel(0, -200)
        expect(self.page.locator("output")).not_to_have_text(before)
        self.assertLess(self.in_view(), whole)

    def test_a_click_on_a_kernel_gives_its_source(self):
        self.page.get_by_label("Find in the timeline").fill("LogitsProcessor")
        self.page.keyboard.press("Enter")
        for key in ("f", "Escape"):  # The kernel fills the middle, and is no longer selected.
            self.canvas.press(key)
        expect(self.inspector).to_contain_text("Click a kernel")
        box = self.canvas.bounding_box()
        seen = ""
        for y in range(30, int(box["height"]), 12):
            self.canvas.click(position={"x": box["width"] / 2 + 50, "y": y})
            if "stream" in (seen := self.inspector.inner_text()):
                break
        self.assertRegex(seen, r"Site\s+sglang/srt/layers/logits_processor\.py:\d+")

    def test_the_keyboard_selects_kernels_and_frames(self):
        self.canvas.press("ArrowRight")
        first = self.inspector.inner_text()
        self.assertIn("rank 0, stream", first)
        self.canvas.press("ArrowRight")
        self.assertNotEqual(self.inspector.inner_text(), first)
        frames = self.page.locator(".flame button")
        count = frames.count()
        frames.first.focus()
        for key in ("ArrowDown", "ArrowRight", "Enter"):
            self.page.keyboard.press(key)
        self.assertLess(frames.count(), count)

    def test_stage_and_rank_change_the_tables(self):
        decode = self.column("Kernels", 3)
        self.page.get_by_label("Rank", exact=True).select_option("1")
        self.assertNotEqual(self.column("Kernels", 3), decode)
        self.page.locator("header").get_by_role("button", name="Prefill").click()
        expect(self.page.locator("#kernels h2")).to_contain_text("Prefill, rank 1")

    def test_the_theme_follows_the_system_and_the_button(self):
        body = self.page.locator("body")
        light = body.evaluate("(node) => getComputedStyle(node).backgroundColor")
        self.page.emulate_media(color_scheme="dark")
        expect(body).not_to_have_css("background-color", light)
        self.page.locator("#theme").press("Enter")
        expect(body).to_have_css("background-color", light)

    def test_a_phones_width_needs_no_sideways_scrolling(self):
        self.page.set_viewport_size({"width": 400, "height": 800})
        self.assertEqual(self.page.evaluate("document.documentElement.scrollWidth"), 400)


class Pages(PageTest):
    def test_eight_ranks(self):
        self.open("explain", self.sample("run", "--ranks", 8))
        self.assertEqual(len(self.column("Ranks", 1)), 8)
        self.use_everything()

    def test_each_server_keeps_its_own_ranks_and_timeline(self):
        for name, ranks in (("a", 2), ("b", 10)):
            settings = self.sample(f"run/{name}", "--ranks", ranks, "--layers", 2, "--steps", 3) / "server_args.json"
            settings.write_text(json.dumps(json.loads(settings.read_text()) | {"port": 30000 + ranks}))
        self.open("triage", "run")
        data = self.data()
        expect(self.page.locator("#budget .legend")).to_contain_text("waiting for ranks")
        for view in data["detail"]["views"]:
            traces = [data["traces"][track["trace"]] for track in view["tracks"]]
            self.assertEqual(len({trace["server"] for trace in traces}), 1)
        self.page.locator("header").get_by_role("button", name="Decode on server b").click()
        self.assertEqual(len(self.column("Ranks", 1)), 10)
        # The timeline has room for only eight ranks, so this one has no track.
        self.page.get_by_label("Rank", exact=True).select_option("8")
        expect(self.page.locator("#timeline [aria-pressed=true]")).to_have_text("Typical decode on server b")
        self.use_everything()

    def test_names_stay_text(self):
        (trace,) = self.sample("run", "--ranks", 1).glob("*.gz")
        content = json.loads(gzip.decompress(trace.read_bytes()))
        for event in content["traceEvents"]:
            if event.get("cat") in ("kernel", "cpu_op", "python_function"):
                event["name"] += HOSTILE
        path = self.home / "<img src=x onerror=alert(2)>.json"
        path.write_text(json.dumps(content))
        for arguments in (("triage", path), ("diff", "run", path)):
            self.open(*arguments)
            self.use_everything()
            expect(self.page.locator("main")).to_contain_text("</script><img src=x onerror=alert(1)>")
            self.assertEqual((self.page.locator("img").count(), self.page.locator("script").count()), (0, 2))

    def test_a_deep_stack_carries_its_kernels_time(self):
        def span(category, name, start, length, **args):
            return {
                "ph": "X",
                "cat": category,
                "name": name,
                "pid": 1,
                "tid": 1,
                "ts": start,
                "dur": length,
                "args": args,
            }

        events = [span("python_function", f"app/outer.py({i + 1}): level", i, 3000 - 2 * i) for i in range(1000)]
        for i in range(1, 4):
            start = 1000 + 100 * i
            events += [
                span("python_function", f"app/inner.py({i}): leaf", start, 50),
                span("cuda_runtime", "cudaLaunchKernel", start + 5, 10, correlation=i),
                {**span("kernel", "gemm", start + 20, 10 * i, correlation=i, stream=7, device=0), "pid": 0, "tid": 7},
            ]
        (self.home / "deep.json").write_text(json.dumps({"traceEvents": events}))
        self.open("triage", "deep.json")
        (flame,) = self.data()["detail"]["flames"]
        self.assertEqual(flame["stack"][3::4], [60_000] * 1000 + [10_000] * 2 + [20_000] * 2 + [30_000] * 2)
        self.page.locator(".flame").get_by_label("app/inner.py:3 leaf").click()
        expect(self.page.locator(".flame").get_by_label("gemm kernel")).to_have_count(1)

    def test_diff(self):
        self.open("diff", self.sample("before"), self.sample("after", "--seed", 2, "--slower", 10))
        expect(self.page.locator(".findings li", has_text="Decode")).to_contain_text("slower")
        self.assertEqual(self.column("Times", 1)[:3], ["Period", "Busy", "Idle in the step"])
        expect(self.page.locator("#stage-1 table[aria-label=Times] .verdict").first).to_have_text("▲ slower")
        self.use_everything()

    def test_bench(self):
        self.open(*self.bench("--max-concurrency", "1,2,4"))
        self.assertEqual(self.column("Runs", 1), ["1", "2", "4"])
        expect(self.page.locator("#sweep figure")).to_have_count(4)
        self.use_everything()
        self.open(*self.bench())
        expect(self.page.locator("#sweep")).to_contain_text("One run is one point")

    @needs_data
    def test_real_traces(self):
        for run in [*real_runs(), DATA / "odd_traces/clean.json"]:
            with self.subTest(run=run.name):
                self.open("triage", run)
                self.use_everything()
        self.open("diff", DATA / "traces/transformers_h100", DATA / "traces/transformers_mi300")
        self.use_everything()


if __name__ == "__main__":
    unittest.main()
