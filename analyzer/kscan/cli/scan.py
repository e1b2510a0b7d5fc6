"""`kscan PATH`, the default command."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

import click

from kscan.cli import EXIT_FINDINGS
from kscan.cli.flags import FILE, report_flags, scan_flags
from kscan.cli.output import emit, tell, write
from kscan.errors import OUT_OF_MEMORY, WORKER_DIED, KscanError
from kscan.source import decode
from kscan.version import __version__

if TYPE_CHECKING:
    from kscan.cli.settings import Settings
    from kscan.report.model import Report

_LONGEST_HINT = 120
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
@click.option("--audit", is_flag=True, help="List every site with its outcome: safe, fault or undecided.")
@click.option("--safe-sizes", is_flag=True, help="Give the largest safe input for each way in.")
@click.option("--entry", metavar="NAME", help="With --safe-sizes, only this way in.")
@click.option(
    "--input", "inputs", multiple=True, metavar="NAME=8,4096", help="With --safe-sizes, decide this shape or scalar."
)
@click.option("--list-unanalyzed", is_flag=True, help="Name each kernel that could not be analyzed.")
@click.option("--pre-commit", is_flag=True, help="The paths come from pre-commit, which leaves out deleted files.")
@click.option("--fail-on-skipped", is_flag=True, help="Exit with 2 if a file or a kernel could not be analyzed.")
@click.option("--fix", is_flag=True, help="Apply the fixes that are safe, and report what is left.")
@click.option("--patch", is_flag=True, help="Print those fixes as a diff, and change nothing.")
@click.option(
    "--fix-with",
    type=click.Choice(["widen", "guard"]),
    default="widen",
    help="Use 64-bit arithmetic (the default), or refuse what is too large with a check.",
)
@click.option("--check-build", is_flag=True, help="Compile before and after those fixes, and withhold what breaks.")
@click.option("--write-baseline", type=FILE, help="Record today's findings in this file as accepted.")
@scan_flags
@click.version_option(__version__, "-V", "--version", message="kscan %(version)s")
@click.pass_context
def scan(ctx: click.Context, /, paths: tuple[str, ...], **flags: Any) -> None:
    """Find 32-bit index overflows and launch faults in CUDA, HIP, OpenCL and Triton source, with no build.

    PATH is a file, a folder, or @FILE for a file that lists paths. The default is the current folder.
    """
    from msgspec.structs import replace

    from kscan.cli.safe_sizes import has_a_fault, safe_sizes
    from kscan.cli.settings import load_settings
    from kscan.report.phrases import count

    _refuse_conflicts(flags)
    named = [path for argument in paths for path in _expand(argument)]
    settings = load_settings(named, flags)
    if paths and not named:  # an empty list is not the current folder
        settings = replace(settings, rules=())
    settings = replace(settings, options=replace(settings.options, audit=flags["audit"], fix_with=flags["fix_with"]))
    report = safe_sizes(named, settings, flags) if flags["safe_sizes"] else _run(named, settings, flags)
    report = replace(report, list_unanalyzed=flags["list_unanalyzed"] or settings.fail_on_skipped)
    if flags["patch"]:
        _print_patch(report)
    else:
        emit(report, flags)
    if lost := [problem for problem in report.summary.skipped if problem.reason in (OUT_OF_MEMORY, WORKER_DIED)]:
        raise KscanError(f"{count(len(lost), 'file')} could not be scanned: {lost[0].reason}; fewer --jobs need less")
    if settings.fail_on_skipped and report.summary.skipped:
        raise KscanError(f"{count(len(report.summary.skipped), 'file')} could not be scanned")
    if settings.fail_on_skipped and report.summary.not_analyzed:
        raise KscanError(f"{count(len(report.summary.not_analyzed), 'kernel')} could not be analyzed")
    # lintrunner reads any other status as a crash of the adapter.
    faulty = has_a_fault(report, settings) if flags["safe_sizes"] else report.findings
    ctx.exit(EXIT_FINDINGS if faulty and flags["format"] != "lintrunner" else 0)


def _refuse_conflicts(flags: dict[str, Any]) -> None:
    if flags["write_baseline"]:
        for name in ("fix", "patch", "staged", "diff"):
            if flags[name]:
                raise click.UsageError(f"--write-baseline records every finding, and cannot be used with --{name}")
    if flags["safe_sizes"]:
        for name in (
            "audit",
            "fix",
            "patch",
            "staged",
            "diff",
            "baseline",
            "write_baseline",
            "select",
            "ignore",
            "top",
        ):
            if flags[name]:
                flag = name.replace("_", "-")
                raise click.UsageError(f"--safe-sizes weighs every site of an entry, and cannot be used with --{flag}")
        if flags["format"] not in ("text", "json", "markdown", "html"):
            raise click.UsageError("--safe-sizes is written as text, json, markdown or html")
    elif flags["entry"] is not None or flags["inputs"]:
        raise click.UsageError("--entry and --input need --safe-sizes")
    if flags["pre_commit"] and not (flags["staged"] or flags["diff"]):
        raise click.UsageError("--pre-commit checks a change, and needs --staged or --diff")
    if flags["audit"] and (flags["patch"] or flags["format"] not in ("text", "json")):
        raise click.UsageError(
            "--audit lists sites as text or JSON, and cannot be used with --patch or another --format"
        )
    if flags["check_build"] and not (flags["fix"] or flags["patch"] or flags["format"] == "lintrunner"):
        raise click.UsageError("--check-build checks fixes, and needs --fix or --patch")
    if flags["patch"] and flags["format"] != "text":
        raise click.UsageError("--patch prints a diff, and cannot be used with --format")


def _expand(argument: str) -> list[str]:
    if not argument:  # an unset shell variable, which must not mean the whole tree
        raise click.UsageError("a PATH is empty")
    if not argument.startswith("@") or os.path.lexists(argument):
        return [argument]
    with open(argument[1:], "rb") as listing:
        return [line.rstrip("\r") for line in decode(listing.read()).split("\n") if line.strip()]


def _run(paths: list[str], settings: Settings, flags: dict[str, Any]) -> Report:
    from msgspec.structs import replace

    if not (flags["write_baseline"] or flags["fix"] or flags["patch"] or flags["format"] == "lintrunner"):
        from kscan.cli.run import collect

        settings = replace(settings, options=replace(settings.options, low_fixes=settings.min_confidence == "low"))
        return replace(collect(paths, settings), fix_command=_fix_command(paths, {**flags, "diff": settings.diff}))
    from kscan.cli import actions

    if flags["write_baseline"]:
        return actions.write_baseline(paths, settings, flags["write_baseline"])
    if flags["fix"] and not flags["patch"]:
        return actions.apply_fixes(paths, settings, check_build=flags["check_build"])
    return actions.propose_fixes(paths, settings, check_build=flags["check_build"])


def _fix_command(paths: list[str], flags: dict[str, Any]) -> str:
    """A command that fixes what was reported and nothing else. In a hook, the user never saw the one that ran."""
    import shlex

    words = ["kscan", "--fix", *["--staged"] * flags["staged"]]
    words += ["--fix-with", "guard"] if flags["fix_with"] == "guard" else []
    for name in ("diff", "baseline", "min_confidence", "config"):
        words += [f"--{name.replace('_', '-')}", str(flags[name])] if flags[name] else []
    for name in ("select", "ignore", "exclude"):
        words += [word for value in flags[name] for word in (f"--{name}", value)]
    if not flags["staged"]:
        words += paths
    command = shlex.join(words)
    return command if len(command) <= _LONGEST_HINT else "--fix"


def _print_patch(report: Report) -> None:
    from kscan.report import patch, phrases

    write(b"".join(map(patch.unified, report.rewrites)))
    for _, where, text in phrases.remarks(report):
        tell(f"warning: {phrases.place(where)}: {text}")
    files = phrases.count(len(report.rewrites), "file")
    tell(f"{phrases.count(len(report.findings), 'finding')}; --fix would change {files}")
