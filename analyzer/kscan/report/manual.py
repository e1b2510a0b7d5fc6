"""The rules' manual, made from their docstrings."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kscan.rule import Rule


def index(rules: Sequence[Rule]) -> str:
    width = max(len(rule.name) for rule in rules)
    lines = [f"{rule.name:{width}}  {rule.summary}" for rule in rules]
    return "\n".join([*lines, "", "Run `kscan explain RULE` for the whole page.", ""])


def page(rule: Rule) -> str:
    return f"# {rule.name}\n\n{rule.manual.strip()}\n"
