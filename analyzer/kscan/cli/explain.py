"""`kscan explain`: the rules' manual."""

from __future__ import annotations

import sys

import click

from kscan.cli.output import wants_color, write


@click.command()
@click.argument("rule", required=False)
@click.option("--all", "every_rule", is_flag=True, help="Show every rule's page.")
def explain(rule: str | None, every_rule: bool) -> None:
    """Show what RULE finds, why it matters and how to fix it. Without RULE, list the rules."""
    from kscan.config import require_known
    from kscan.report import manual
    from kscan_rules import RULES

    if rule is not None:
        rules = {known.name: known for known in RULES}
        require_known([rule], rules, "rule")
        page = manual.page(rules[rule])
    elif every_rule:
        page = manual.book(RULES)
    else:
        write(manual.index(RULES).encode())
        return
    if sys.stdout.isatty() and wants_color("auto"):
        from rich.console import Console
        from rich.markdown import Markdown

        Console().print(Markdown(page, code_theme="ansi_dark"))
    else:
        write(page.encode())
