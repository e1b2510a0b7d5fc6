"""Reports go to standard output; progress, warnings and errors go to standard error."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from kscan.report import render
from kscan.report.escape import printable

if TYPE_CHECKING:
    from kscan.report.model import Report

_SECONDS_BEFORE_PROGRESS = 0.7


def tell(message: str) -> None:
    click.echo("kscan: " + "\n".join(map(printable, message.split("\n"))), err=True)


def write(data: bytes) -> None:
    try:
        click.echo(data, nl=False)
    except BrokenPipeError:
        # The reader has seen enough, as with `kscan | head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def wants_color(choice: str) -> bool:
    if choice != "auto":
        return choice == "always"
    if os.environ.get("NO_COLOR"):
        return False
    return bool(os.environ.get("FORCE_COLOR")) or (sys.stdout.isatty() and os.environ.get("TERM") != "dumb")


def emit(report: Report, flags: Mapping[str, Any]) -> None:
    """Print a report in the format that `report_flags` chose."""
    from msgspec.structs import replace

    from kscan.project.root import find_root
    from kscan_rules import RULES

    report = replace(
        report, rules=RULES, top=flags["top"], ungrouped=flags["ungrouped"], on_terminal=sys.stdout.isatty()
    )
    if (root := find_root(Path.cwd())).joinpath(".git").exists():
        report = replace(report, folder=Path.cwd().relative_to(root).as_posix())
    for warning in report.summary.warnings:
        tell(f"warning: {warning.path}: {warning.reason}" if warning.path else f"warning: {warning.reason}")
    if flags["format"] == "github" and (step_summary := os.environ.get("GITHUB_STEP_SUMMARY")):
        with open(step_summary, "ab") as file:
            file.write(render(report, "markdown").encode(errors="replace"))
    text = render(report, flags["format"])
    write((text if wants_color(flags["color"]) else click.unstyle(text)).encode(errors="replace"))


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with (done, total). The bar shows on a terminal, once the work has proved slow."""
    start = time.monotonic()
    update: Callable[[int, int], None] | None = None

    def advance(done: int, total: int) -> None:
        nonlocal update
        if update is None and sys.stderr.isatty() and time.monotonic() - start > _SECONDS_BEFORE_PROGRESS:
            update = stack.enter_context(_shown_bar(title))
        if update is not None:
            update(done, total)

    with ExitStack() as stack:
        yield advance


@contextmanager
def _shown_bar(title: str) -> Iterator[Callable[[int, int], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    columns = (title, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    # No refresh thread: worker processes may be forked while the bar is up.
    with Progress(
        *columns, console=Console(stderr=True), transient=True, auto_refresh=False, redirect_stdout=False
    ) as bar:
        task = bar.add_task(title)
        drawn = 0.0

        def update(done: int, total: int) -> None:
            nonlocal drawn
            due = time.monotonic() - drawn > 0.1
            bar.update(task, completed=done, total=total, refresh=due)
            if due:
                drawn = time.monotonic()

        yield update
