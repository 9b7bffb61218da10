"""What resources/ says of each engine."""

import re
from pathlib import Path

import tomllib

ROOT = Path(__file__).parents[2]
ENGINES = sorted(folder.name for folder in (ROOT / "resources/engines").iterdir())
FLAG = re.compile(r"(?<![\w-])(?:--[a-z][\w-]*[a-z0-9]|-cc\.[\w.]*\w)")
VARIABLE = re.compile(r"\b(?:SGLANG|VLLM|FLASHREC|TOKENSPEED|TLLM)_[A-Z0-9_]+(?<!TOKENSPEED_MLA)\b")
# Their values are matched against users' lines and logs, which may be of any version.
READ_ONLY = (
    "pattern",
    "idle_sleep_flag",
    "settings",
    "syntax",
    "commands",
    "on_arguments",
    "off_arguments",
    "aliases",
    "simulated",
    "speculative",
    "skip_reason",
)
# Words that follow a flag in a sentence.
NOT_VALUES = ("to", "or", "and", "that", "covers", "keeps", "if", "is", "in", "by", "with", "shortens")


def table(engine, name):
    file = ROOT / "resources/engines" / engine / f"{name}.toml"
    return tomllib.loads(file.read_text()) if file.exists() else {}


def entries_in(value, key=""):
    """Each text and each list of texts, with its key."""
    if isinstance(value, dict):
        for inner_key, inner in value.items():
            if inner_key not in READ_ONLY:
                yield "", inner_key
                yield from entries_in(inner, inner_key)
    elif isinstance(value, list) and not all(isinstance(inner, str) for inner in value):
        for inner in value:
            yield from entries_in(inner, key)
    elif isinstance(value, (list, str)):
        yield key, value


def advice_of(engine):
    """Every text and every change to the launch line that its user may get."""
    files = ("engine", "setup", "server", "metrics", "console", "trace", "tuning", "remedies")
    sources = [table(engine, name) for name in files]
    for file in (ROOT / "resources/catalog").glob("*.toml"):
        catalog = tomllib.loads(file.read_text())
        for family in catalog.get("fusion", []) + catalog.get("overlap", []):
            sources += [provider for provider in family.get("providers", []) if provider["engine"] == engine]
    return list(entries_in(sources))


def texts_of(engine):
    return [value if isinstance(value, str) else " ".join(value) for _, value in advice_of(engine)]


def mentioned(engine):
    return {name for text in texts_of(engine) for name in FLAG.findall(text) + VARIABLE.findall(text)}


def current(engine, kind):
    """Its listed flags or variables, less those of older releases only."""
    return {name: entry for name, entry in table(engine, "flags").get(kind, {}).items() if "until" not in entry}


def launch_lines(engine):
    """Each listed flag with its value, each change that a finding carries, and each value that a text gives."""
    flags = current(engine, "flags")
    for name, entry in flags.items():
        yield [name, entry["value"]] if "value" in entry else [name]
    for key, value in advice_of(engine):
        if key == "flags":
            yield [word.replace("{size}", "256").replace("{budget}", "512") for word in value]
    for entry in table(engine, "tuning").get("flag", []):
        if "values" in entry:
            yield [entry["name"], entry["values"]]
    for text in texts_of(engine):
        for name, value in re.findall(rf"({FLAG.pattern})[ =](\w[\w-]*)", text):
            if "value" in flags.get(name, {}) and value not in NOT_VALUES:
                yield [name, value]
