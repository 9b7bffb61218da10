"""Target, measured, met or missed: the table that ends each benchmark, and its exit status."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Target:
    measure: str
    measured: float | None  # None where the run failed, which is a miss.
    bound: Literal["at most", "at least"]
    limit: float

    def is_met(self) -> bool:
        if self.measured is None:
            return False
        return self.measured <= self.limit if self.bound == "at most" else self.measured >= self.limit


def print_row(*cells: str) -> None:
    print("| " + " | ".join(cells) + " |")


def judge(targets: Sequence[Target]) -> int:
    """Prints the targets as Markdown, and returns 1 if any is missed."""
    print()
    print_row("Measure", "Target", "Measured", "Result")
    print_row("---", "---:", "---:", "---")
    for target in targets:
        measured = "failed" if target.measured is None else f"{target.measured:.2f}"
        print_row(target.measure, f"{target.bound} {target.limit:g}", measured, "met" if target.is_met() else "MISSED")
    return 0 if all(target.is_met() for target in targets) else 1
