"""The code that a change can affect, so that a hook analyses that alone.

Top-level declarations go by their names, and so one focus serves both sides of a change.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from kscan.findings import Confidence

Names = tuple[str, ...]  # of one declaration


@dataclass
class Focus:
    # It was edited, or uses something that was. Every way into it counts.
    changed: defaultdict[str, set[Names]] = field(default_factory=lambda: defaultdict(set))
    # Changed code calls it, directly or not. Only those ways in count.
    called: defaultdict[str, set[Names]] = field(default_factory=lambda: defaultdict(set))
    whole: set[str] = field(default_factory=set)  # files in which anything may have changed
    # The scan only has to tell which findings are at least this sure: it plans no edits, and gives no other an example.
    screening: Confidence | None = None

    def is_changed(self, path: str, names: Names) -> bool:
        return path in self.whole or names in self.changed.get(path, ())

    def holds(self, path: str, names: Names) -> bool:
        return self.is_changed(path, names) or names in self.called.get(path, ())

    def touches(self, path: str) -> bool:
        return path in self.whole or path in self.changed or path in self.called

    def narrows(self, path: str) -> bool:
        return path not in self.whole and self.touches(path)

    def add(self, other: Focus) -> None:
        self.whole |= other.whole
        for ours, theirs in ((self.changed, other.changed), (self.called, other.called)):
            for path, names in theirs.items():
                ours[path] |= names
