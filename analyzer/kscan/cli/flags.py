"""Flags that several commands share. One that is not given is None or empty, so that the config file decides."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from kscan.report import FORMATS

_Command = TypeVar("_Command", bound=Callable[..., Any])

_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
FILE = click.Path(dir_okay=False, path_type=Path)

_SCAN_FLAGS = (
    click.option(
        "--min-confidence",
        type=click.Choice(["low", "medium", "high"]),
        help="Hide findings below this level.  [default: medium]",
    ),
    click.option("--select", multiple=True, metavar="RULE", help="Run only these rules."),
    click.option("--ignore", multiple=True, metavar="RULE", help="Leave these rules out."),
    click.option("--exclude", multiple=True, metavar="PATTERN", help="Leave out files, in .gitignore's syntax."),
    click.option("--diff", metavar="REF", help="Report only findings introduced since the branch left REF."),
    click.option("--staged", is_flag=True, help="Report only findings that the staged changes introduce."),
    click.option("--baseline", type=FILE, help="Leave out the findings recorded in this file."),
    click.option(
        "--target",
        type=click.Choice(["cuda", "rocm", "both"]),
        help="What the code is built for.  [default: CUDA, and ROCm if the tree shows signs of it]",
    ),
    click.option("--windows", is_flag=True, help="The code is built on Windows, where `long` has 32 bits."),
    click.option("--gpu-memory", metavar="SIZE", help="An input that needs more is low confidence.  [default: 192GB]"),
    click.option("-D", "defines", multiple=True, metavar="NAME[=VALUE]", help="Define a macro."),
    click.option("-I", "include_dirs", multiple=True, type=_FOLDER, metavar="DIR", help="Look for headers here too."),
    click.option(
        "-p", "build_dir", type=_FOLDER, metavar="BUILD_DIR", help="Ask libclang, with this compile_commands.json."
    ),
    click.option("--clang", is_flag=True, help="Ask libclang for types that the tree does not define."),
    click.option("--config", type=FILE, help="Use this file, not the nearest kscan.toml or pyproject.toml."),
    click.option("--no-cache", is_flag=True, help="Neither read nor write the cache."),
    click.option("-j", "--jobs", type=click.IntRange(min=1), metavar="N", help="Processes.  [default: one per core]"),
)

_REPORT_FLAGS = (
    click.option(
        "--format",
        type=click.Choice(FORMATS),
        default="text",
        metavar="FORMAT",
        help=f"One of {', '.join(FORMATS)}.  [default: text]",
    ),
    click.option("--top", type=click.IntRange(min=1), metavar="N", help="Show only the first N groups."),
    click.option("--ungrouped", is_flag=True, help="Show each finding, not one report for what one patch cures."),
    click.option(
        "--color",
        type=click.Choice(["auto", "always", "never"]),
        default="auto",
        help="Colour the report.  [default: on a terminal]",
    ),
)


def scan_flags(command: _Command) -> _Command:
    """Add the flags that steer the analysis and choose findings. `load_settings` reads them."""
    for flag in reversed(_SCAN_FLAGS):
        command = flag(command)
    return command


def report_flags(command: _Command) -> _Command:
    """Add the flags that `emit` reads."""
    for flag in reversed(_REPORT_FLAGS):
        command = flag(command)
    return command
