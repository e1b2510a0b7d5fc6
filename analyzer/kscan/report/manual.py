"""The rules' manual, made from their docstrings."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kscan.rule import Rule

_HEADING_OR_CODE = re.compile(r"^```.*?^```|^#+ ", re.MULTILINE | re.DOTALL)


def index(rules: Sequence[Rule]) -> str:
    width = max(len(rule.name) for rule in rules)
    lines = [f"{rule.name:{width}}  {rule.summary}" for rule in rules]
    return "\n".join([*lines, "", "Run `kscan explain RULE` for the whole page.", ""])


def book(rules: Sequence[Rule]) -> str:
    """The text of docs/rules.md."""
    lines = ["# Rules", "", "This page is the output of `kscan explain --all`, which prints the rules' docstrings.", ""]
    lines += ["| rule | finds |", "|---|---|"]
    lines += [f"| [`{rule.name}`](#{rule.name}) | {rule.summary} |" for rule in rules]
    return "\n".join([*lines, "", *(_HEADING_OR_CODE.sub(_demote, page(rule)) for rule in rules)])


def _demote(match: re.Match[str]) -> str:
    return match[0] if match[0].startswith("```") else f"#{match[0]}"


def page(rule: Rule) -> str:
    return f"# {rule.name}\n\n{rule.manual.strip()}\n"
