"""The manual is true: its links lead somewhere, and the commands that it shows print what it says."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STEPSCOPE = Path(os.environ.get("STEPSCOPE", ROOT / "build/release/bin/stepscope")).resolve()
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def prose(page):
    return re.sub(r"(?ms)^```.*?^```", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def transcript(page):
    """Yields each command of the page's `console` blocks, with the output that is shown after it."""
    for block in re.findall(r"(?ms)^```console\n(.*?)^```", page.read_text()):
        for entry in re.split(r"(?m)^\$ ", block)[1:]:
            yield entry.split("\n", 1)


class Links(unittest.TestCase):
    def test_each_link_leads_to_a_file_and_a_heading(self):
        for page in PAGES:
            for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
                with self.subTest(page=page.name, link=f"{target}#{anchor}"):
                    path = page.parent / target if target else page
                    self.assertTrue(path.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(path))

    def test_each_page_that_the_code_names_exists(self):
        for folder in ("src", "resources", "schemas", "skills"):
            for file in filter(Path.is_file, (ROOT / folder).rglob("*")):
                for name in re.findall(r"(?<![\w/])docs/[\w/-]+\.md", file.read_text()):
                    self.assertTrue((ROOT / name).exists(), f"{file} names {name}")


class Commands(unittest.TestCase):
    def follow(self, name, at_least=5):
        """Runs a page's commands in an empty folder. In the output that it shows, "..." stands for any text."""
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        environment = os.environ | {"PATH": f"{STEPSCOPE.parent}:{os.environ['PATH']}"}
        commands = list(transcript(ROOT / name))
        self.assertGreaterEqual(len(commands), at_least)
        for command, shown in commands:
            options = {"cwd": folder.name, "env": environment, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            done = subprocess.run(["bash", "-c", command], text=True, timeout=300, **options)
            self.assertEqual(done.returncode, 0, f"{command}\n{done.stdout}")
            rest = " ".join(done.stdout.split())
            for part in shown.split("..."):
                part = " ".join(part.split())
                self.assertTrue(part in rest, f"`{command}` does not print:\n{part}\nIt prints:\n{done.stdout}")
                rest = rest[rest.index(part) + len(part) :]

    def test_the_tutorial(self):
        self.follow("docs/tutorial.md")

    def test_the_readme(self):
        self.follow("README.md", at_least=2)

    def test_the_guide_to_a_slow_server(self):
        self.follow("docs/guides/slow-server.md")
