"""`kscan PATH`, the default command."""

from __future__ import annotations

from typing import Any

import click

from kscan.cli import EXIT_FINDINGS
from kscan.cli.flags import report_flags, scan_flags
from kscan.cli.output import emit
from kscan.version import __version__

_EPILOG = """\b
Commands:
  kscan explain [RULE]                   what a rule finds, and how to fix it
  kscan repro PATH[:LINE]... -o BUNDLE   write and build repros, with no GPU
  kscan confirm PATH[:LINE]... | BUNDLE  run them on a GPU

Exit status: 0 if nothing is reported, 1 if there are findings, 2 if kscan could not do what was asked.
"""


@click.command(epilog=_EPILOG)
@click.argument("paths", nargs=-1, metavar="[PATH]...")
@report_flags
@click.option("--list-unanalyzed", is_flag=True, help="Name each kernel that could not be analyzed.")
@scan_flags
@click.version_option(__version__, "-V", "--version", message="kscan %(version)s")
@click.pass_context
def scan(ctx: click.Context, /, paths: tuple[str, ...], **flags: Any) -> None:
    """Find 32-bit index overflows and launch faults in CUDA, HIP and OpenCL source, with no build.

    PATH is a file or a folder; the default is the current folder.
    """
    from msgspec.structs import replace

    from kscan.cli.run import collect
    from kscan.cli.settings import load_settings

    report = replace(collect(paths, load_settings(paths, flags)), list_unanalyzed=flags["list_unanalyzed"])
    emit(report, flags)
    ctx.exit(EXIT_FINDINGS if report.findings else 0)
