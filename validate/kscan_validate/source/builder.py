"""Build one entry's libraries: untouched, and for an overflow also probed and widened."""

from __future__ import annotations

import difflib
import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from dataclasses import replace as changed
from itertools import pairwise
from pathlib import Path

from msgspec.structs import replace

from kscan.findings import Finding
from kscan.trace import Trace
from kscan_validate.route import Workspace
from kscan_validate.source import assemble
from kscan_validate.source.dtypes import buffers_in
from kscan_validate.source.fault import locate, span_of, whole_of
from kscan_validate.source.headers import includes_torch
from kscan_validate.source.inputs import Inputs
from kscan_validate.source.launch import add_launch
from kscan_validate.source.plan import CHECK_OF_RULE, Entry, Glue, Site, Unbuildable
from kscan_validate.source.probe import MAX_SITES, kept_type, probe
from kscan_validate.source.program import Built, Program, Variant, entry_signature
from kscan_validate.source.repair import build_with_repairs
from kscan_validate.source.toolchain import CompileError, Toolchain, installed_torch, torch_uses_cxx11_abi, write_files
from kscan_validate.source.unit.cut import Splice
from kscan_validate.source.unit.tokens import spell
from kscan_validate.source.unit.tree import Tree
from kscan_validate.source.widen import widen


@dataclass(frozen=True)
class _Probes:
    sites: tuple[Site, ...]
    watched: int | None
    splices: Mapping[Path, Sequence[Splice]]
    in_entry: Mapping[str, str]


class EntryBuilder:
    def __init__(
        self, finding: Finding, trace: Trace, index: int, tree: Tree, toolchain: Toolchain, workspace: Workspace
    ) -> None:
        self._finding = _with_edits(finding, trace)
        self._trace = trace
        self._index = index
        self._workspace = workspace
        self._call = call = trace.witness.calls[index]
        settings = workspace.settings

        fault = Path(os.path.realpath(finding.path))
        self._cut, helpers = assemble.cut_for(tree, trace.witness.calls, index, fault if fault.exists() else None)
        self._essential = list(assemble.essential_functions(tree, trace.witness.calls[index:]))
        signature = entry_signature(self._cut, call, {})
        function = self._essential[0]
        places = [(Path(call.path), function.tokens[function.body].start)]
        if span := span_of(self._cut, finding):
            places.append(span[:2])
            self._essential += filter(None, [self._cut.kept_at(*span[:2])])
        given = workspace.options.defines | {name: str(value) for name, value in settings.defines.items()}
        defines = assemble.branch_defines(self._cut, trace.witness, places, given)

        pairs = pairwise(function.tokens if call.kind == "host" else ())
        followed = {name.text for name, following in pairs if following.text == "->"}
        self._inputs = Inputs(settings.function(call.function), includes_torch(self._cut), followed)
        runs = trace.witness, trace.control if len(trace.control.calls) > index else trace.witness
        self._inputs.bind(signature, call, runs[1].calls[index], next(iter(trace.witness.calls[index + 1 :]), None))
        if call.kind == "kernel":
            add_launch(self._inputs, self._cut, function, runs, settings, defines)
        self._program = Program(self._cut, call, self._inputs.glue, toolchain, settings, defines, helpers)
        self._witness, self._control = (
            Variant(
                assemble.target_for(self._cut, run, index, settings, rounds=finding.rule == "amax-precision"),
                {name: value for name, value in run.defines.items() if name not in settings.defines},
            )
            for run in runs
        )
        # Sizes that are macros or template arguments need a library for each case.
        is_per_case = self._witness != self._control
        self._cases = {"control": self._control, "witness": self._witness} if is_per_case else {"": self._witness}

    @property
    def takes_tensors(self) -> bool:
        return self._program.glue.takes_tensors

    def build(self, folder: Path) -> Entry:
        span = span_of(self._cut, self._finding)
        if self._index and not (span and self._cut.kept_at(*span[:2])):
            raise Unbuildable("the finding is not in the code that it calls")
        if CHECK_OF_RULE[self._finding.rule] == "overflow":
            self._build_ahead()
        libraries, compile_error = self._untouched()
        untouched = next(iter(libraries.values()))
        probes, widened_by = _Probes((), None, {}, {}), ""
        if CHECK_OF_RULE[self._finding.rule] == "overflow":
            probed: dict[str, Built] = {}
            with ThreadPoolExecutor(1) as beside:
                probing = beside.submit(self._add_probed, probed) if not compile_error else None
                widened_by = self._add_widened(libraries)
                probes = probing.result() if probing else probes
            libraries |= probed
        statements = [line for lines in self._program.glue.statements.values() for line in lines]
        self._inputs.settle(buffers_in(untouched.entry_object.read_bytes()), statements)

        name = self._call.function
        digest = _install(folder / name, libraries)
        is_whole = not any(self._cut.repairs.values()) and not any(assemble.undefined_functions(self._cut))
        is_plain = not any("." in path for path in self._inputs.witness)  # a struct has members that no trace names
        takes_tensors, torch = self._program.glue.takes_tensors, installed_torch()
        return Entry(
            function=name,
            call=self._index,
            is_kernel=self._call.kind == "kernel",
            library=f"{name}/{{build}}{'' if '' in self._cases else '-{case}'}.so",
            digest=digest,
            glue=self._program.glue,
            control=self._inputs.control,
            witness=self._inputs.witness,
            guessed=tuple(self._inputs.guessed),
            sites=probes.sites,
            watched=probes.watched,
            widened_by=widened_by,
            skips_checks_of=tuple(call.function for call in self._trace.witness.calls[: self._index]),
            uses_torch=self._needs_torch(),
            torch=torch.version if torch and takes_tensors else "",
            cxx11_abi=self._abi(),
            archs=self._archs(),
            may_be_channels_last=takes_tensors and "ChannelsLast" in self._cut.needed,
            is_certain=is_whole and is_plain and not (takes_tensors or self._inputs.guessed or self._inputs.opaque),
            compile_error=compile_error,
        )

    def rebuild(self, entry: Entry, folder: Path) -> Entry:
        """Build only the untouched library again, to be called just as it was."""
        self._program.glue = Glue(
            inputs=entry.glue.inputs, statements=entry.glue.statements, takes_tensors=entry.glue.takes_tensors
        )
        libraries, compile_error = self._untouched()
        digest = _install(folder / entry.function, libraries)
        uses_torch = entry.uses_torch or self._needs_torch()
        entry = replace(
            entry, digest=digest, sites=(), watched=None, uses_torch=uses_torch, compile_error=compile_error
        )
        # The reference is not built again, so it still loads only where it did.
        return replace(entry, archs=tuple(arch for arch in entry.archs if arch in self._archs()) or self._archs())

    def _build_ahead(self) -> None:
        """The likeliest widened and probed builds need not wait for the untouched one."""
        self._program.require_entry_names(self._witness)
        siblings = self._siblings()
        probes = self._probes(siblings)
        self._program.build_ahead(changed(self._witness, splices=widen(self._cut, siblings, uses_fixes=True)))
        self._program.build_ahead(changed(self._witness, splices=probes.splices, probes=probes.in_entry))

    def _needs_torch(self) -> bool:
        """Its libraries bring cuBLAS with them."""
        return self._program.headers().uses_torch or any(name.startswith("cublas") for name in self._cut.needed)

    def _archs(self) -> tuple[str, ...]:
        return self._program.archs or self._program.toolchain.archs

    def _abi(self) -> bool | None:
        return torch_uses_cxx11_abi() if self._program.headers().uses_torch else None

    def _untouched(self) -> tuple[dict[str, Built], str]:
        libraries: dict[str, Built] = {}
        for case, variant in self._cases.items():
            self._program.require_entry_names(variant)
            try:
                libraries[_named("untouched", case)] = build_with_repairs(self._program, variant, self._essential)
            except CompileError as error:
                if libraries and variant.sizes:
                    return libraries, str(error)
                raise Unbuildable(f"it does not compile: {error}", _compile_help(error)) from error
        return libraries, ""

    def _siblings(self) -> list[Finding]:
        """Every overflow in the kept code, since one that is left in would spoil the reference."""
        traces = self._workspace.traces
        neighbours = (_with_edits(finding, traces.get(finding.id)) for finding in self._workspace.neighbours)
        findings = {finding.id: finding for finding in (*neighbours, self._finding)}.values()
        spans = ((finding, span_of(self._cut, finding)) for finding in findings)
        kept = (finding for finding, span in spans if span and self._cut.kept_at(*span[:2]))
        return sorted(
            (finding for finding in kept if CHECK_OF_RULE.get(finding.rule) == "overflow"),
            key=lambda finding: (finding.path, finding.line, finding.column),
        )

    def _groups(self) -> Iterator[list[Finding]]:
        """All the siblings, then ever fewer, for when one of them stops the build."""
        own, siblings = self._finding, self._siblings()
        functions = {own.function, *(call.function for call in self._trace.witness.calls)}
        on_path = [finding for finding in siblings if finding.function in functions]
        groups = (siblings, on_path, [f for f in on_path if f.confidence != "low" or f.id == own.id], [own])
        for position, group in enumerate(groups):
            if group and group not in groups[:position]:
                yield group

    def _add_widened(self, libraries: dict[str, Built]) -> str:
        failure = "kscan has no fix for it"
        for group in self._groups():
            for uses_fixes in (True, False):
                if not widen(self._cut, [self._finding], uses_fixes=uses_fixes):
                    continue
                splices = widen(self._cut, group, uses_fixes=uses_fixes)
                try:
                    for case, variant in self._cases.items():
                        libraries[_named("widened", case)] = self._program.build(changed(variant, splices=splices))
                except CompileError as error:
                    failure = f"the widened source does not compile: {error}"
                    continue
                others = [str(finding.line) for finding in group if finding.id != self._finding.id]
                return (
                    f"this finding and those at lines {', '.join(dict.fromkeys(others))}" if others else "this finding"
                )
        raise Unbuildable(f"there is no reference to compare with, as {failure}")

    def _add_probed(self, libraries: dict[str, Built]) -> _Probes:
        for group in self._groups():
            probes = self._probes(group)
            if probes.watched is None:
                continue
            variant = changed(self._witness, splices=probes.splices, probes=probes.in_entry)
            try:
                libraries[_named("probed", "" if "" in self._cases else "witness")] = self._program.build(variant)
            except CompileError:
                continue
            return probes
        return _Probes((), None, {}, {})

    def _probes(self, findings: Sequence[Finding]) -> _Probes:
        sites: list[Site] = []
        watched = None
        splices: dict[Path, list[Splice]] = {}
        in_entry = {}
        numbers: dict[tuple[Path, int, int, object], int] = {}  # of the sites, by their span
        for finding in findings[:MAX_SITES]:
            place, site = f"{finding.path}:{finding.line}", None
            if fault := locate(self._cut, finding):
                whole = whole_of(fault)
                span = whole.path, whole.expression[0].start, whole.expression[-1].end, whole.replaces
                added = probe(whole, finding, len(sites), self._cut.files[fault.path].source.text)
                present = splices.setdefault(fault.path, [])
                if span in numbers and finding.id == self._finding.id:
                    watched = numbers[span]
                elif not any(new.start < old.end and old.start < new.end for new in added for old in present):
                    present += added
                    numbers[span] = len(sites)
                    site = Site(place=place, text=spell(fault.expression), is_loop_step=fault.shape == "step")
            elif parameter := self._narrowed_parameter(finding):
                in_entry[parameter] = f"kscan::narrowed<{kept_type(finding)}>({len(sites)}, in_{parameter});"
                site = Site(place=place, text=parameter)
            if site:
                watched = len(sites) if finding.id == self._finding.id else watched
                sites.append(site)
        return _Probes(tuple(sites), watched, splices, in_entry)

    def _narrowed_parameter(self, finding: Finding) -> str | None:
        """The entry's own parameter, if the finding is at one: the conversion then happens in the entry."""
        span = span_of(self._cut, finding)
        if span is None or span[0] != Path(self._call.path):
            return None
        parameters = entry_signature(self._cut, self._call, {}).parameters
        names = (parameter.name for parameter in parameters if parameter.start <= span[1] < parameter.end)
        return next((name for name in names if isinstance(self._inputs.witness.get(name), int)), None)


def _with_edits(finding: Finding, trace: Trace | None) -> Finding:
    """A reference needs the whole widening, also where that is too bold to be offered as a fix."""
    return replace(finding, fix=trace.edits) if trace and trace.edits else finding


def _named(build: str, case: str) -> str:
    return f"{build}-{case}" if case else build


def _compile_help(error: CompileError) -> str:
    if error.diagnostics[0].path == "entry.cu":
        return "give its template arguments or the argument in question under [confirm.functions.NAME] in the config"
    return "name missing headers with -I and macros with -D, or add compiler flags as `flags` under [confirm]"


def _install(folder: Path, libraries: Mapping[str, Built]) -> str:
    """Copy the libraries in, with the source as it was built and how each variant differs. Returns a digest."""
    base = libraries.get("untouched") or libraries.get("untouched-witness") or next(iter(libraries.values()))
    shutil.rmtree(folder / "source", ignore_errors=True)
    write_files(folder, {name: text for name, text in base.files.items() if not name.startswith("absent/")})
    for name, built in libraries.items():
        (folder / f"{name}.so").unlink(missing_ok=True)  # a process may have it loaded
        shutil.copyfile(built.library, folder / f"{name}.so")
        lines = [
            line
            for path, text in built.files.items()
            if text != (before := base.files.get(path, ""))
            for line in difflib.unified_diff(before.splitlines(True), text.splitlines(True), path, path, n=0)
        ]
        if lines:
            write_files(folder, {f"{name}.diff": "".join(lines)})
    return hashlib.sha256(" ".join(built.library.name for built in libraries.values()).encode()).hexdigest()[:16]
