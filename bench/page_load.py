"""page_load.py STEPSCOPE: the size of the HTML report, and the time until headless Chromium has drawn it."""

import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from compare import Input, print_row, sample, tile
from playwright.sync_api import Browser, sync_playwright

REPEATS = 5
# The page is built before its load event, so the second frame after that follows a whole drawing.
DRAWN = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => done(performance.now()))))"


def seconds_to_draw(browser: Browser, file: Path) -> float:
    with browser.new_page(viewport={"width": 1400, "height": 900}) as page:
        page.goto(file.as_uri())
        return float(page.evaluate(DRAWN)) / 1000


def main(program: str) -> None:
    inputs = [tile(program, 80), *(Input(f"{ranks} synthetic ranks", sample(program, ranks)) for ranks in (8, 64))]
    print_row("Input", "Page, MB", f"Drawn after, s (median of {REPEATS})")
    print_row("---", "---:", "---:")
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        file = Path(folder, "report.html")
        for source in inputs:
            subprocess.run([program, "triage", source.folder, "-o", file], check=True, capture_output=True)
            seconds = statistics.median(seconds_to_draw(browser, file) for _ in range(REPEATS))
            print_row(source.label, f"{file.stat().st_size / 1e6:.2f}", f"{seconds:.2f}")


if __name__ == "__main__":
    main(str(Path(sys.argv[1]).resolve()))
