"""Turn findings and verdicts into text: one module for each format, with a function `render(report)`."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kscan.report.model import Report

FORMATS = ("text", "concise", "json", "markdown", "html", "sarif", "github", "gitlab", "lintrunner")


def render(report: Report, format: str) -> str:
    """The text and concise formats carry colour codes, which `click.unstyle` removes."""
    text: str = import_module(f"kscan.report.{format}").render(report)
    return text
