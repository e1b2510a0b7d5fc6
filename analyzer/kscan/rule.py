"""What a rule is."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kscan.explain.describe import Fault
    from kscan.explain.syntax import Syntax
    from kscan.judge.file import FileFacts


@dataclass(frozen=True)
class Rule:
    name: str
    check: Callable[[FileFacts, Syntax], Iterable[Fault]]

    @property
    def manual(self) -> str:
        """Markdown: the docstring of the rule's file."""
        return (sys.modules[self.check.__module__].__doc__ or "").strip()

    @property
    def summary(self) -> str:
        return self.manual.partition("\n")[0]
