"""`kscan repro` and `kscan confirm`: wire the analyzer to validation."""

from __future__ import annotations

import dataclasses
import hashlib
import os
import re
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from kscan.cli.flags import report_flags, scan_flags
from kscan.cli.output import emit, progress_bar, tell
from kscan.errors import KscanError

if TYPE_CHECKING:
    from kscan.cli.settings import Settings
    from kscan.findings import Finding, ScanResult
    from kscan.trace import Trace
    from kscan.verdict import Verdict
    from kscan_validate.bundle import Manifest, Repro
    from kscan_validate.route import Builds, Route, Workspace
    from kscan_validate.runner import Builder

_Command = TypeVar("_Command", bound=Callable[..., Any])
_Place = tuple[Path, int | None]

_SECONDS_BETWEEN_LINES = 5
_BUNDLE = click.Path(file_okay=False, path_type=Path)
_SECONDS = click.FloatRange(min=0, min_open=True)


def _planning_flags(command: _Command) -> _Command:
    route_help = "Build the source, or call the installed torch.  [default: the operator for PyTorch's own kernels]"
    force_help = "Look for an input as if the host checked nothing, to see whether its checks hold."
    undecided_help = "Also try the sites that the analysis left undecided, with --run or in PyTorch's own kernels."
    command = click.option("--undecided", is_flag=True, help=undecided_help)(command)
    command = click.option("--force", is_flag=True, help=force_help)(command)
    return click.option("--route", type=click.Choice(["source", "operator"]), help=route_help)(command)


def _parse_shard(_context: click.Context, _option: click.Parameter, text: str) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter(f"expected I/N with I from 1 to N, such as 2/4, not {text!r}")
    return int(match[1]), int(match[2])


@click.command()
@click.argument("targets", nargs=-1, metavar="PATH[:LINE]...")
@click.option("-o", "--output", "bundle", type=_BUNDLE, required=True, metavar="BUNDLE", help="The folder to write.")
@click.option(
    "--rebuild", is_flag=True, help="After a fix, build BUNDLE's code again, from the checkout PATH if given."
)
@_planning_flags
@scan_flags
def repro(targets: tuple[str, ...], bundle: Path, rebuild: bool, **flags: Any) -> None:
    """Write and build a repro for each finding. Needs no GPU."""
    from kscan.cli.settings import load_settings

    places = _places(targets)
    settings = load_settings([path for path, _ in places], flags)
    if rebuild:
        manifest = _rebuild(places, _workspace(bundle, settings))
    else:
        result, settings = _chosen(places, settings, flags)
        workspace = _with_neighbours(_workspace(bundle, settings), result.findings)
        manifest = _write(result, workspace, _routes(flags["route"]))
    for failed in (repro for repro in manifest.repros if repro.problem):
        advice = f"\n  help: {failed.help}" if failed.help else ""
        tell(f"{failed.finding.path}:{failed.finding.line}: no repro: {failed.problem}{advice}")
    ready = sum(not repro.problem for repro in manifest.repros)
    tell(f"{ready} of {len(manifest.repros)} findings have a repro in {bundle}")


@click.command()
@click.argument("targets", nargs=-1, required=True, metavar="PATH[:LINE]... | BUNDLE")
@click.option("-o", "--output", type=_BUNDLE, metavar="BUNDLE", help="Keep the repros here.  [default: in the cache]")
@click.option("--run", "command", metavar="COMMAND", help="Record the calls that this command makes, and grow them.")
@click.option("--run-timeout", type=_SECONDS, metavar="SECONDS", help="Stop COMMAND after this long.  [default: 1800]")
@click.option("--shard", default="1/1", callback=_parse_shard, metavar="I/N", help="Run only the Ith of N shares.")
@click.option("--timeout", type=_SECONDS, metavar="SECONDS", help="The limit for one repro.  [default: 120]")
@click.option("--time-budget", type=_SECONDS, metavar="SECONDS", help="Start no repro after this long.")
@click.option("--workers-per-gpu", type=click.IntRange(min=1), default=1, metavar="N", help="Repros to run at once.")
@click.option("--rerun", is_flag=True, help="Ignore the verdicts of an earlier run.")
@_planning_flags
@report_flags
@scan_flags
def confirm(targets: tuple[str, ...], output: Path | None, command: str | None, **flags: Any) -> None:
    """Run each finding's repro on a GPU, and give a verdict."""
    from kscan.cli.settings import load_settings
    from kscan.report.model import Report
    from kscan_validate.bundle import is_bundle, read_manifest
    from kscan_validate.machine import visible_gpus
    from kscan_validate.route import Session
    from kscan_validate.runner import Shard, in_shard, run_bundle

    places = _places(targets)
    settings = load_settings([path for path, _ in places], flags)
    shard = Shard(*flags["shard"])
    if command is not None and (flags["route"] or not command.strip()):
        raise KscanError("--run takes a command, and is a route of its own: leave out --route")
    if any(is_bundle(path) for path, _ in places):
        if len(places) > 1 or places[0][1] or output or command:
            raise KscanError("a bundle is run on its own: name no other path, line, output or command with it")
        workspace, build = _workspace(places[0][0], settings), None
        manifest = read_manifest(workspace.bundle)
    else:
        result, settings = _chosen(places, settings, flags)
        if any(finding.rule != "hip-minmax" for finding in result):
            visible_gpus()  # before the builds or the tests, which are slow
        workspace = _with_neighbours(_workspace(output or _default_bundle(places), settings), result.findings)
        lazy, build = dataclasses.replace(workspace, builds="nothing"), _builder(workspace)
        if command:
            manifest = _record(result, lazy, command, flags["run_timeout"])
        else:
            manifest = _write(result, lazy, _routes(flags["route"]))

    verdicts: dict[str, Verdict] = {}

    def announce(repro: Repro, verdict: Verdict, done: int, total: int) -> None:
        verdicts[repro.finding.id] = verdict
        tell(f"[{done}/{total}] {repro.finding.path}:{repro.finding.line}: {verdict.outcome}: {verdict.summary}")

    mine = {repro.name for repro in in_shard(manifest.repros, shard)}
    findings = tuple(repro.finding for repro in manifest.repros if repro.name in mine)
    try:
        run_bundle(
            Session(workspace.bundle, flags["timeout"] or workspace.settings.timeout, workspace.cache, tell),
            shard=shard,
            resume=not (flags["rerun"] or command),  # the build under test may have changed
            workers_per_gpu=flags["workers_per_gpu"],
            time_budget=flags["time_budget"],
            build=build,
            falls_back=not flags["route"],
            listener=announce,
        )
    except KeyboardInterrupt:
        emit(Report(findings=findings, summary=manifest.summary, verdicts=dict(verdicts)), flags)
        raise
    emit(Report(findings=findings, summary=manifest.summary, verdicts=verdicts), flags)
    if flags["format"] != "lintrunner" and any(verdict.is_confirmed for verdict in verdicts.values()):
        raise click.exceptions.Exit(1)


def _places(targets: Sequence[str]) -> list[_Place]:
    places: list[_Place] = []
    for target in targets:
        match = None if os.path.exists(target) else re.fullmatch(r"(.+?):(\d{1,9})(?::\d+)?", target, re.DOTALL)
        path, line = (Path(match[1]), int(match[2])) if match else (Path(target), None)
        if not path.exists():
            raise KscanError(f"{path}: no such file or folder")
        if line is not None and (line < 1 or not path.is_file()):
            raise KscanError(f"{target}: a line needs a file, and starts at 1")
        places.append((path, line))
    return places


def _chosen(places: Sequence[_Place], settings: Settings, flags: Mapping[str, Any]) -> tuple[ScanResult, Settings]:
    """The findings asked for. Naming a line asks for whatever is there, even if a scan would hide it."""
    from msgspec.structs import replace

    from kscan import api
    from kscan.cli.run import collect
    from kscan.findings import ScanResult
    from kscan.project.root import find_root
    from kscan_validate.source.unguarded import without_checks

    roots = {find_root(path) for path, _ in places} or {find_root(Path.cwd())}
    if len(roots) == 1:  # outside a checkout, a file that is scanned again alone would get a root of its own
        settings = replace(settings, options=replace(settings.options, root=roots.pop()))
    lines = [(path.resolve(), line) for path, line in places if line]
    if flags["force"]:
        if not lines or len(lines) < len(places):
            raise KscanError("--force needs a line: name each place as PATH:LINE")
        overlay = {file: text for path, _ in lines for file, text in without_checks(path).items()}
        settings = replace(settings, options=replace(settings.options, overlay=overlay))
    findings = _undecided(places, settings) if flags["undecided"] else []
    if lines:
        files = [path for path, line in places if line]
        scanned = api.scan(
            files, min_confidence="low", select=settings.rules, options=settings.options, suppressions=False
        )
        summary = replace(scanned.summary, hidden=0)
        for path, line in lines:
            in_file = [finding for finding in scanned if Path(finding.path).resolve() == path]
            here = [finding for finding in in_file if finding.line <= line <= finding.end_line]
            if not here and not any(Path(f.path).resolve() == path and f.line <= line <= f.end_line for f in findings):
                nearest = min((finding.line for finding in in_file), key=lambda at: abs(at - line), default=None)
                hint = f"; the nearest is at line {nearest}" if nearest else ""
                hint += "" if flags["force"] else " (--force tests a line that a check seems to guard)"
                raise KscanError(f"{os.path.relpath(path)}:{line}: no finding here{hint}")
            findings += here
    if len(lines) < len(places) or not places:
        report = collect([path for path, line in places if not line], settings)
        findings, summary = [*findings, *report.findings], report.summary
    # A repro needs the least memory, not the most natural shape.
    findings = [replace(finding, witness=finding.smallest or finding.witness, smallest=None) for finding in findings]
    return ScanResult(findings=tuple({finding.id: finding for finding in findings}.values()), summary=summary), settings


def _undecided(places: Sequence[_Place], settings: Settings) -> list[Finding]:
    from kscan import api
    from kscan_validate.undecided import as_finding

    return [
        as_finding(site)
        for path, line in places or [(Path(), None)]
        for site in api.scan(path, options=settings.options, audit=True).sites
        if site.outcome == "undecided" and (line is None or site.line <= line <= site.end_line)
    ]


def _workspace(bundle: Path, settings: Settings) -> Workspace:
    from kscan.engine import store
    from kscan_validate.route import Workspace
    from kscan_validate.settings import load_settings

    try:
        table = load_settings(settings.confirm)
    except KscanError as error:
        raise KscanError(f"{settings.config_path}: {error}") from error
    return Workspace(bundle, settings.options, table, store.folder().absolute() / "confirm")


def _default_bundle(places: Sequence[_Place]) -> Path:
    """The same command finds the same bundle, and so resumes."""
    from kscan.engine import store

    key = hashlib.sha256(ascii([(str(path.resolve()), line) for path, line in places]).encode()).hexdigest()[:12]
    return store.folder() / "confirm" / "bundles" / key


def _routes(name: str | None) -> list[Route]:
    from kscan_validate.planning import default_routes

    return [route for route in default_routes() if name in (None, route.name)]


def _with_neighbours(workspace: Workspace, findings: Sequence[Finding]) -> Workspace:
    """Add the other findings in these findings' files and in the files on the way to them, and every trace."""
    from kscan import api

    neighbours: list[Finding] = []
    traces: dict[str, Trace] = {}
    scanned: set[str] = set()
    files = {os.path.realpath(finding.path) for finding in findings}
    while files:
        found = api.scan(sorted(files), min_confidence="low", options=workspace.options, suppressions=False)
        neighbours += found
        # A neighbour's trace is wanted only for its widening, where it has no fix.
        ids = {finding.id for finding in findings}
        traces |= api.traces([f for f in found if f.id in ids or not f.fix], workspace.options)
        scanned |= files
        calls = (call for finding in findings if finding.id in traces for call in traces[finding.id].witness.calls)
        files = {os.path.realpath(call.path) for call in calls} - scanned
    traces |= {f.id: _runnable(f, traces[f.id], workspace) for f in findings if f.id in traces}
    return dataclasses.replace(workspace, neighbours=tuple(neighbours), traces=traces)


def _runnable(finding: Finding, trace: Trace, workspace: Workspace) -> Trace:
    """Where the example's macros would compile another `#if` branch, or fail the launch, hold them and look again."""
    from msgspec.structs import replace

    from kscan import api
    from kscan_validate.source.launch import pinned_for_launch
    from kscan_validate.source.unit.conditions import pinned_sizes

    pinned: dict[str, int] = {}
    while (more := pinned_sizes(trace.witness) | pinned_for_launch(trace.witness)).keys() - pinned.keys():
        pinned |= more
        defines = workspace.options.defines | {name: str(value) for name, value in pinned.items()}
        if not (again := api.traces([finding], replace(workspace.options, defines=defines)).get(finding.id)):
            break
        witness, control = (replace(run, defines=run.defines | pinned) for run in (again.witness, again.control))
        trace = replace(again, witness=witness, control=control)
    return trace


@contextmanager
def _building() -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal. Elsewhere, a plain line now and then."""
    said = time.monotonic()

    def say(done: int, total: int) -> None:
        nonlocal said
        if time.monotonic() - said > _SECONDS_BETWEEN_LINES:
            said = time.monotonic()
            tell(f"prepared {done} of {total} repros")

    with progress_bar("Building") as advance:
        yield advance if sys.stderr.isatty() else say


def _write(result: ScanResult, workspace: Workspace, routes: Sequence[Route]) -> Manifest:
    from kscan_validate.planning import write_bundle

    with _building() as advance:
        return write_bundle(result, workspace.traces, workspace, routes, advance)


def _record(result: ScanResult, workspace: Workspace, command: str, seconds: float | None) -> Manifest:
    from kscan_validate.recorded import ROUTE

    manifest = _write(result, workspace, [ROUTE, *_routes("source")])
    if all(repro.problem for repro in manifest.repros):
        return manifest
    tell(f"recording the calls of: {command}")
    recording = ROUTE.record(manifest.repros, workspace.bundle, command, seconds or workspace.settings.run_timeout)
    functions = {case.function for case in recording.cases}
    kept = f"recorded {len(recording.cases)} calls of {len(functions)} functions"
    if recording.failure and not functions:
        raise KscanError(f"the command {recording.failure}, and made no call that kscan could record")
    tell(f"warning: the command {recording.failure}; {kept} all the same" if recording.failure else kept)
    return manifest


def _builder(workspace: Workspace) -> Builder:
    def from_source(repros: Sequence[Repro], builds: Builds) -> Iterator[Repro]:
        from kscan_validate.planning import built_in_turn

        tell(f"building {len(repros)} from source, at {builds}; each runs as soon as it is built")
        return built_in_turn(repros, dataclasses.replace(workspace, builds=builds), _routes("source")[0])

    return from_source


def _rebuild(places: Sequence[_Place], workspace: Workspace) -> Manifest:
    from kscan.project.root import find_root
    from kscan_validate.source.rebuild import rebuild_bundle

    if len(places) > 1:
        raise KscanError("--rebuild takes one checkout at most")
    with _building() as advance:
        return rebuild_bundle(workspace, find_root(places[0][0].resolve()) if places else None, advance)
