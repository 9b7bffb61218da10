"""page_load.py STEPSCOPE: the size of the HTML report, and the time until headless Chromium has drawn it.

Exits with 1 if a target is missed.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import simulated_result
import workloads
from playwright.sync_api import Browser, sync_playwright
from targets import Target, judge

MOST_PAGE_MB = 10
MOST_SECONDS_TO_DRAW = 2
MOST_SECONDS_TO_ANSWER = 0.1

REPEATS = 5
REQUESTS = 100_000
# The page is built before its load event, so the second frame after that follows a whole drawing.
DRAWN = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => done(performance.now()))))"
# Returns the time from a key in the timeline of requests until the view has been painted.
ANSWERED = """async (canvas, key) => {
    const start = performance.now();
    canvas.dispatchEvent(new KeyboardEvent('keydown', {key}));
    await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
    return performance.now() - start;
}"""


def seconds_to_draw(browser: Browser, file: Path) -> float:
    with browser.new_page(viewport={"width": 1400, "height": 900}) as page:
        page.goto(file.as_uri())
        return float(page.evaluate(DRAWN)) / 1000


def seconds_to_answer(browser: Browser, file: Path) -> float:
    """Returns the time of the slowest of zooming, panning, selecting and resetting."""
    keys = ("w", "d", "ArrowDown", "0")
    with browser.new_page(viewport={"width": 1400, "height": 900}) as page:
        page.goto(file.as_uri())
        page.evaluate(DRAWN)
        canvas = page.locator("#requests canvas")
        rounds = [[float(canvas.evaluate(ANSWERED, key)) for key in keys] for _ in range(REPEATS)]
    return float(max(statistics.median(times) for times in zip(*rounds, strict=True)) / 1000)


def main(program: str) -> int:
    sources = [workloads.frame_heavy(program, 80), workloads.sample(program, 8), workloads.sample(program, 64)]
    sources.append(workloads.stacks(deep=True))
    targets = []
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        file = Path(folder, "report.html")
        requests = workloads.Input(f"{REQUESTS:,} simulated requests", Path(folder, "requests"))
        requests.folder.mkdir()
        simulated_result.write(REQUESTS, requests.folder / "result.jsonl")
        for source in [*sources, requests]:
            subprocess.run([program, "triage", source.folder, "-o", file], check=True, capture_output=True)
            seconds = statistics.median(seconds_to_draw(browser, file) for _ in range(REPEATS))
            targets += [
                Target(f"Size in MB, {source.label}", file.stat().st_size / 1e6, "at most", MOST_PAGE_MB),
                Target(f"Seconds until drawn, {source.label}", seconds, "at most", MOST_SECONDS_TO_DRAW),
            ]
        seconds = seconds_to_answer(browser, file)
        targets.append(Target(f"Seconds to answer a key, {requests.label}", seconds, "at most", MOST_SECONDS_TO_ANSWER))
    print(f"Each time is the median of {REPEATS} loads.")
    return judge(targets)


if __name__ == "__main__":
    sys.exit(main(str(Path(sys.argv[1]).resolve())))
