"""history_week.py STEPSCOPE: the size of a simulated week's history, and the time to make its page and to draw it.

Exits with 1 if a target is missed.
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from page_load import MOST_SECONDS_TO_DRAW, REPEATS, seconds_to_draw
from playwright.sync_api import sync_playwright
from targets import Target, judge

MOST_HISTORY_MB = 256


def main(program: Path) -> int:
    with sync_playwright() as playwright, tempfile.TemporaryDirectory() as folder:
        history, page = Path(folder, "history"), Path(folder, "week.html")
        subprocess.run([program.with_name("history_bench"), history], check=True)
        size = sum(file.stat().st_size for file in history.rglob("*"))
        start = time.perf_counter()
        subprocess.run([program, "history", history, "-o", page], check=True)
        making = time.perf_counter() - start
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        drawing = statistics.median(seconds_to_draw(browser, page) for _ in range(REPEATS))
        print(f"Its page of {page.stat().st_size / 1e6:.1f} MB is made in {making:.2f} s and drawn in {drawing:.2f} s.")
    return judge(
        [
            Target("A week's history, MB", size / 1e6, "at most", MOST_HISTORY_MB),
            Target("Seconds to make its page and draw it", making + drawing, "at most", MOST_SECONDS_TO_DRAW),
        ]
    )


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).resolve()))
