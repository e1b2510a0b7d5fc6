"""`kscan PATH --safe-sizes`."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from kscan.cli.output import progress_bar

if TYPE_CHECKING:
    from kscan.cli.settings import Settings
    from kscan.report.model import Report

_TRUTHS = {"true": "1", "false": "0"}
_INTEGER = re.compile(r"-?[0-9](?:_?[0-9]){0,30}")


def _inputs(values: Sequence[str]) -> dict[str, tuple[int, ...]]:
    found = {}
    for value in values:
        name, _, listed = map(str.strip, value.partition("="))
        parts = [part.strip() for part in listed.strip("()[]").removesuffix(",").split(",")]
        numbers = [_TRUTHS.get(part.lower(), part) for part in parts]
        if not name or not all(map(_INTEGER.fullmatch, numbers)):
            raise click.UsageError(f"--input {value}: expected NAME=8,4096,8192 for a shape, or NAME=8 for a scalar")
        if name in found:
            raise click.UsageError(f"--input gives `{name}` twice")
        found[name] = tuple(map(int, numbers))
    return found


def safe_sizes(paths: Sequence[str], settings: Settings, flags: Mapping[str, Any]) -> Report:
    from kscan import api
    from kscan.report.model import Report

    inputs, paths = _inputs(flags["inputs"]), (paths or ["."]) if settings.rules else []
    with progress_bar("Measuring") as advance:
        result = api.safe_sizes(paths, entry=flags["entry"], inputs=inputs, options=settings.options, progress=advance)
    return Report(findings=result.findings, summary=result.summary, entries=result.entries, fix_command="")


def has_a_fault(report: Report, settings: Settings) -> bool:
    """The given input fails, or a limit comes from a finding that a scan would show."""
    from kscan.findings import CONFIDENCE_RANK

    if given := [entry for entry in report.entries or () if entry.input]:
        return any(entry.outcome == "fault" for entry in given)
    return any(CONFIDENCE_RANK[f.confidence] >= CONFIDENCE_RANK[settings.min_confidence] for f in report.findings)
