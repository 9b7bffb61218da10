"""`--help` is short, `--help-all` explains every flag, and both agree with the resource files."""

import functools
import os
import re
import subprocess
import sys
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
STEPSCOPE = os.path.abspath(os.environ.get("STEPSCOPE", ROOT / "build/release/bin/stepscope"))


def resource(name):
    if sys.version_info < (3, 11):
        raise unittest.SkipTest("reading TOML needs Python 3.11")
    import tomllib

    return tomllib.loads((ROOT / "resources" / name).read_text())


@functools.cache
def output(*words):
    environment = os.environ | {"COLUMNS": "120"}
    return subprocess.run([STEPSCOPE, *words], capture_output=True, text=True, check=True, env=environment).stdout


def commands():
    return re.findall(r"^  (\w+)", output("--help").split("Commands:\n")[1].split("\n\n")[0], re.MULTILINE)


def rows(command, flag):
    """Maps the names of each flag or argument in the help to its description."""
    text = output(command, flag).split("\nExamples:")[0]
    found = re.findall(r"^  ((?:-[-\w]+, )*[-\w]+)(?:\.\.\.| \S+)?( .*|)((?:\n {30}.*)*)$", text, re.MULTILINE)
    return {tuple(names.split(", ")): " ".join((first + rest).split()) for names, first, rest in found}


def names(command, flag):
    return {name for row in rows(command, flag) for name in row}


class Help(unittest.TestCase):
    def test_the_short_help_is_short_and_names_the_long_one(self):
        self.assertGreaterEqual(len(commands()), 13)
        for command in commands():
            with self.subTest(command):
                text = output(command, "--help")
                self.assertLessEqual(len(rows(command, "--help")), 22)
                self.assertLessEqual(text.count("\n"), 75)
                self.assertIn("Examples:\n  ", text)
                self.assertTrue(text.endswith(f"stepscope {command} --help-all.\n"))
                self.assertLessEqual(names(command, "--help"), names(command, "--help-all"))

    def test_every_flag_has_a_description_that_stands_by_itself(self):
        self.assertGreater(len(rows("profile", "--help-all")), 140)
        for command in commands():
            for flag, text in rows(command, "--help-all").items():
                with self.subTest(command=command, flag=flag):
                    self.assertRegex(text, r"^[A-Z]\w+,? \S+ .*\.$")
                    self.assertNotRegex(text, r"^(Default|Choices|It can|Likewise|For that|The same)")
                    self.assertLessEqual(text.count("Default:"), 1)

    def test_the_resource_file_names_only_flags_that_exist(self):
        everything = set().union(*(names(command, "--help-all") for command in commands()))
        self.assertEqual(set(resource("help.toml")["flags"]) - everything, set())
        for command, entry in resource("help.toml")["commands"].items():
            with self.subTest(command):
                self.assertEqual(set(entry.get("common", [])) - names(command, "--help"), set())
                self.assertEqual(set(entry.get("flags", [])) - names(command, "--help-all"), set())

    def test_other_tools_spellings_are_only_in_the_long_help(self):
        long_rows = [row for command in commands() for row in rows(command, "--help-all")]
        short_names = set().union(*(names(command, "--help") for command in commands()))
        for flag, aliases in resource("client_flags.toml")["aliases"].items():
            with self.subTest(flag):
                self.assertTrue(any({flag, *aliases} <= set(row) for row in long_rows))
                self.assertEqual(short_names & set(aliases), set())

    def test_the_usage_brackets_only_optional_arguments(self):
        self.assertIn("Usage: stepscope top [OPTIONS] [FILE]\n", output("top", "--help"))
        self.assertIn("Usage: stepscope sample [OPTIONS] DIR\n", output("sample", "--help"))

    def test_a_commands_own_default_replaces_the_shared_one(self):
        self.assertIn("Default: 1000.", rows("bench", "--help")[("--num-prompts",)])
        self.assertNotIn("1000", rows("tune", "--help")[("--num-prompts",)])

    def test_a_bad_choice_lists_the_good_ones(self):
        run = subprocess.run([STEPSCOPE, "export", "--to", "csv"], capture_output=True, text=True, check=False)
        self.assertEqual(run.returncode, 2)
        self.assertIn("--to has no value 'csv'. Choose from perfetto, sqlite. See", run.stderr)

    def test_the_programs_long_help_has_that_of_every_command(self):
        self.assertTrue(output("--help").endswith("stepscope --help-all.\n"))
        for command in commands():
            self.assertIn(output(command, "--help-all"), output("--help-all"))

    def test_completion_and_suggestions_know_the_flags_of_the_long_help(self):
        self.assertNotIn("--burstiness", names("bench", "--help"))
        completed = set(re.findall(r"--[-\w]+", output("completion", "bash")))
        self.assertEqual(names("bench", "--help-all") - completed, {"-h", "-o"})
        done = subprocess.run([STEPSCOPE, "bench", "--burstyness", "2"], capture_output=True, text=True)
        self.assertIn("Did you mean --burstiness?", done.stderr)


if __name__ == "__main__":
    unittest.main()
