"""From findings to a bundle: choose each one's route, and let the routes prepare their repros."""

from __future__ import annotations

import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from msgspec.structs import replace

from kscan.errors import KscanError
from kscan.findings import Finding, ScanResult
from kscan.trace import Trace
from kscan.version import __version__
from kscan_validate.bundle import Manifest, Repro, is_bundle, read_manifest, write_manifest
from kscan_validate.route import Route, Workspace

Progress = Callable[[int, int], None]


def default_routes() -> tuple[Route, ...]:
    """In order of preference, for when no command of the project's is given."""
    from kscan_validate import launcher, operator, source

    return launcher.ROUTE, operator.ROUTE, source.ROUTE


def all_routes() -> tuple[Route, ...]:
    from kscan_validate import recorded

    return *default_routes(), recorded.ROUTE


def write_bundle(
    result: ScanResult,
    traces: Mapping[str, Trace],
    workspace: Workspace,
    routes: Sequence[Route] | None = None,
    progress: Progress | None = None,
) -> Manifest:
    """Prepare a repro for each finding. A repro that the bundle already holds unchanged keeps its verdict."""
    earlier = _claim(workspace.bundle)
    repros = [Repro(name=_name(finding), finding=finding, trace=traces.get(finding.id)) for finding in result]
    prepared = prepare(repros, workspace, default_routes() if routes is None else routes, progress)
    for name in earlier - {repro.name for repro in prepared}:
        shutil.rmtree(workspace.bundle / name, ignore_errors=True)
    manifest = Manifest(kscan=__version__, summary=result.summary, repros=tuple(prepared))
    write_manifest(workspace.bundle, manifest)
    return manifest


def prepare(
    repros: Sequence[Repro], workspace: Workspace, routes: Sequence[Route], progress: Progress | None = None
) -> list[Repro]:
    """Offer each repro to the routes in turn, until one prepares it."""
    outcome = {repro.name: replace(repro, problem="no route to the code applies") for repro in repros}
    for route in routes:
        offered = [
            offered_to(route, repro)
            for repro in repros
            if outcome[repro.name].problem and not outcome[repro.name].is_deferred
            if route.accepts(repro.finding, repro.trace)
        ]
        if not offered:
            continue
        for repro in offered:
            (workspace.bundle / repro.name).mkdir(exist_ok=True)
        try:
            for done, repro in enumerate(route.prepare(offered, workspace), 1):
                outcome[repro.name] = repro
                if progress:
                    progress(done, len(offered))
        except KscanError as error:
            # A missing compiler stops the run only if this route was some finding's first choice.
            if any(not outcome[repro.name].route for repro in offered):
                raise
            for repro in offered:
                outcome[repro.name] = replace(outcome[repro.name], help=str(error))
    return [outcome[repro.name] for repro in repros]


def built_in_turn(repros: Sequence[Repro], workspace: Workspace, route: Route) -> Iterator[Repro]:
    """Yield each as the route gets it ready. For the want of a compiler, each has that as its problem."""
    waiting = {repro.name: offered_to(route, repro) for repro in repros}
    try:
        for repro in route.prepare(list(waiting.values()), workspace):
            del waiting[repro.name]
            yield repro
    except KscanError as error:
        yield from (replace(repro, problem=str(error)) for repro in waiting.values())


def offered_to(route: Route, repro: Repro) -> Repro:
    """The repro as it was before any route had it."""
    return Repro(name=repro.name, finding=repro.finding, trace=repro.trace, route=route.name)


def _claim(bundle: Path) -> set[str]:
    """Make sure that writing to the folder loses nothing, and name the repros that it holds."""
    if is_bundle(bundle):
        return {repro.name for repro in read_manifest(bundle).repros}
    if bundle.exists() and (not bundle.is_dir() or any(bundle.iterdir())):
        raise KscanError(f"{bundle} exists and is not a bundle: name a new or empty folder")
    try:
        write_manifest(bundle, Manifest(kscan=__version__))
    except OSError as error:
        raise KscanError(f"cannot write {bundle}: {error.strerror}") from error
    return set()


def _name(finding: Finding) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", f"{Path(finding.path).stem[:48]}_{finding.line}_{finding.id[:8]}")
