"""Work out from the source what the GPU machine needs to know about each finding."""

from __future__ import annotations

import functools
import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from kscan.findings import Finding
from kscan.options import Options
from kscan.project.root import PYTHON_SUFFIX
from kscan.source import decode
from kscan.trace import Call
from kscan_validate.bundle import Repro
from kscan_validate.operator.plan import GOALS, GRID_LIMIT, INT_LIMIT, Plan, Site, Target
from kscan_validate.operator.ways_in import WaysIn, find_tree
from kscan_validate.operator.witnesses import example_of

_MOST_SHAPES = 3
_MOST_SITES = 12
_THREAD_NUMBER = re.compile(r"blockDim|gridDim|threadIdx|_LOOP")
_USUAL_LIMITS = {"offset": INT_LIMIT, "count": INT_LIMIT, "grid": GRID_LIMIT, "threads": 2**32 - 1}


def can_grow_into(finding: Finding) -> bool:
    """Whether a larger input can show it. Tiling makes more blocks, never larger ones."""
    is_block_limit = finding.rule == "grid-limit" and finding.witness and 0 < finding.witness.limit < GRID_LIMIT
    return finding.rule in GOALS and not is_block_limit


def prepare_plans(repros: Sequence[Repro], neighbours: Sequence[Finding], options: Options) -> Iterator[Repro]:
    """For findings in aten."""
    graph = functools.cache(functools.partial(WaysIn, options=options))
    aims = []
    for repro in repros:
        root = find_tree(Path(repro.finding.path))
        assert root is not None
        target = _aten_target(repro, graph(root))
        if target.operators or target.name_is_enough:
            aims.append((repro, root, target))
        else:
            yield replace(repro, problem=f"no operator in native_functions.yaml leads to `{repro.finding.function}`")
    yield from with_plans(aims, neighbours)


def with_plans(aims: Sequence[tuple[Repro, Path, Target]], neighbours: Sequence[Finding]) -> Iterator[Repro]:
    """Each aim is a repro, the root of its tree, and its target."""
    version = functools.cache(_source_version)
    findings = {finding.id: finding for finding in (*neighbours, *(repro.finding for repro, _, _ in aims))}
    shown = [finding for finding in findings.values() if finding.confidence != "low" and finding.rule in GOALS]
    groups: dict[tuple[Path, Target], list[Repro]] = defaultdict(list)
    for repro, root, target in aims:
        groups[root, target].append(repro)
    for (root, target), members in groups.items():
        shapes = dict.fromkeys(shape for repro in members for shape in _witness_shapes(repro.finding))
        counts_threads = any(_THREAD_NUMBER.search(repro.finding.source) for repro in members)
        examples = [example_of(repro.finding, repro.trace, findings.values()) for repro in members]
        kinds = {example.kind: example for example in reversed(examples) if example.demands}
        shared = replace(
            target, shapes=tuple(shapes)[:_MOST_SHAPES], examples=tuple(kinds.values()), counts_threads=counts_threads
        )
        for repro, example in zip(members, examples, strict=True):
            finding = replace(repro.finding, kernels=repro.finding.kernels or target.kernels)
            plan = Plan(
                target=shared,
                site=_site(finding, root),
                example=example,
                version=version(root)[0],
                commit=version(root)[1],
                suspects=_sites([other for other in shown if _is_suspect(other, finding)], root),
                siblings=_sites([other for other in shown if _is_sibling(other, finding)], root),
            )
            yield replace(repro, plan=msgspec.json.decode(msgspec.json.encode(plan)), shares_with=members[0].name)


def bare_target(repro: Repro, graph: WaysIn | None) -> Target:
    """All of it but the ways in, which differ between aten and other projects."""
    finding = repro.finding
    kernels = {kernel.replace("::", ".").rpartition(".")[2] for kernel in finding.kernels}
    if not kernels and finding.witness is None:  # an undecided site
        kernels = graph.kernels(Path(finding.path), finding.line) if graph else {finding.function}
    calls = repro.trace.witness.calls if repro.trace else ()
    goal = GOALS[finding.rule]
    limit = finding.witness.limit if finding.witness and finding.witness.limit else _USUAL_LIMITS[goal]
    grid = repro.trace.witness.grid if repro.trace and goal == "grid" else None
    return Target(
        kernels=tuple(sorted(kernels)),
        operators=(),
        goal=goal,
        limit=limit,
        grid_dims=tuple(dim for dim, blocks in enumerate(grid or ()) if blocks > limit and (dim or limit > GRID_LIMIT)),
        on_host=any(call.kind == "host" and call.function == finding.function for call in calls),
        owner=_owner(calls),
    )


def _owner(calls: Sequence[Call]) -> str:
    """A kernel that takes a functor is one of many with its name. So may a Triton kernel be, in another module."""
    for kernel, callee in zip(calls, [*calls[1:], None], strict=False):
        if kernel.kind == "kernel" and kernel.path.endswith(PYTHON_SUFFIX):
            return ".".join(Path(kernel.path).with_suffix("").parts[1:]).removesuffix(".__init__")
        if kernel.kind == "kernel" and callee and callee.function == "operator()" and callee.scope:
            return callee.scope[-1]
    return ""


def _aten_target(repro: Repro, graph: WaysIn) -> Target:
    finding, target = repro.finding, bare_target(repro, graph)
    calls = repro.trace.witness.calls if repro.trace else ()
    operators = graph.operators(Path(finding.path), finding.line)
    # Overloads share a name, so the host function that the witness enters tells them apart.
    entered = graph.operators(Path(calls[0].path), calls[0].end_line) if calls else set()
    is_unique = bool(target.kernels) and all(graph.kernels_named(kernel) == 1 for kernel in target.kernels)
    return replace(
        target,
        operators=tuple(sorted((operators if is_unique else operators & entered) or operators or entered)),
        name_is_enough=is_unique and finding.function in target.kernels,
        entered=tuple(sorted(entered)),
    )


def _witness_shapes(finding: Finding) -> list[tuple[int, ...]]:
    witness = finding.witness
    if witness is None:
        return []
    # An inner function may take its extents as plain numbers.
    shapes = list(witness.shapes.values()) or [tuple(witness.values.values())]
    return [shape for shape in shapes if len(shape) > 1 and min(shape) > 0][:2]


def _is_suspect(other: Finding, finding: Finding) -> bool:
    """In the same kernel, or on the way to it from the same host function."""
    same_entry = bool(finding.entry) and other.entry == finding.entry
    same_kernel = not set(other.kernels).isdisjoint(finding.kernels)
    if other.path != finding.path:  # there, the kernel may only be a namesake
        return same_kernel and same_entry and _alike(other, finding)
    return other.line != finding.line and (same_kernel or same_entry) and _alike(other, finding)


def _is_sibling(other: Finding, finding: Finding) -> bool:
    """In another kernel of the same file, or the same text anywhere."""
    is_elsewhere = (other.path, other.function) != (finding.path, finding.function)
    same_text = bool(finding.source) and other.source.split() == finding.source.split()
    return is_elsewhere and other.rule == finding.rule and (other.path == finding.path or same_text)


def _alike(other: Finding, finding: Finding) -> bool:
    """Whether `other` can fail in the way that `finding` does."""
    theirs, ours = GOALS[other.rule], GOALS[finding.rule]
    if ours in ("grid", "threads"):
        return theirs == ours
    # A grid's x can wrap to a valid size, and leave results unwritten.
    is_wide_grid = theirs == "grid" and other.witness is not None and other.witness.limit > GRID_LIMIT
    return is_wide_grid or theirs in ("offset", "count")


def _sites(findings: list[Finding], root: Path) -> tuple[Site, ...]:
    sites = {_site(finding, root) for finding in findings if Path(finding.path).resolve().is_relative_to(root)}
    return tuple(sorted(sites, key=lambda site: (site.path, site.line))[:_MOST_SITES])


def _site(finding: Finding, root: Path) -> Site:
    path = Path(finding.path).resolve().relative_to(root).as_posix()
    source, is_particular = finding.source.strip(), example_of(finding).is_particular
    return Site(path=path, line=finding.line, function=finding.function, source=source, is_particular=is_particular)


def _source_version(root: Path) -> tuple[str, str]:
    """The tree's version and commit, each empty if unknown."""
    file = root / "version.txt"
    version = re.match(r"\s*([\w.+-]*)", decode(file.read_bytes()) if file.is_file() else "")
    commit = ""
    if (root / ".git").exists():
        command = ["git", "-C", str(root), "rev-parse", "--verify", "--quiet", "HEAD"]
        try:
            commit = subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
        except OSError:
            commit = ""
    return version[1] if version else "", commit
