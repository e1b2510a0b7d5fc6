"""Make one finding's repro: choose where to enter the code, build, and write the script."""

from __future__ import annotations

import dataclasses
import os
import tempfile
import threading
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from kscan.cpp.clang.commands import command_for
from kscan.findings import Finding
from kscan.trace import Run, Trace
from kscan_validate.bundle import Repro
from kscan_validate.route import Workspace, root_of
from kscan_validate.source import minmax
from kscan_validate.source.builder import EntryBuilder
from kscan_validate.source.cases import candidates
from kscan_validate.source.plan import CHECK_OF_RULE, Entry, Plan, Unbuildable
from kscan_validate.source.script import render, script_name
from kscan_validate.source.toolchain import CompileError, Platform, Toolchain, default_platform, installed_torch
from kscan_validate.source.unit.tree import Tree


class Preparer:
    """Shares the toolchains, and what is known of each file, among repros. Threads may call it together."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._scratch = None if workspace.options.cache else tempfile.TemporaryDirectory(prefix="kscan-")
        self._builds = Path(self._scratch.name) if self._scratch else workspace.cache / "builds"
        self._lock = threading.RLock()
        self._toolchains: dict[Platform, Toolchain] = {}
        self._trees: dict[tuple[Path, Platform, tuple[Path, ...]], Tree] = {}

    def toolchain(self, finding: Finding) -> Toolchain:
        settings, target = self._workspace.settings, self._workspace.options.target
        usual = settings.platform or ("rocm" if target == "rocm" else default_platform())
        platform = "rocm" if finding.rule == "hip-minmax" else usual
        with self._lock:
            if platform not in self._toolchains:
                arch = settings.arch if platform == usual else None
                self._toolchains[platform] = Toolchain(platform, self._builds, arch, self._workspace.options.jobs)
            return self._toolchains[platform]

    def _workspace_for(self, finding: Finding) -> Workspace:
        """With the include folders and macros of the file's own compile command, where there is a database."""
        options = self._workspace.options
        if options.build_dir is None:
            return self._workspace
        flags = command_for(Path(os.path.realpath(finding.path)), options).flags
        folders = tuple(Path(flag[2:]) for flag in flags if flag.startswith("-I"))
        macros = (
            flag[2:].partition("=") for flag in flags if flag.startswith("-D") and not flag.startswith("-D__CUDACC")
        )
        defines = {name: value if equals else "1" for name, equals, value in macros}
        return dataclasses.replace(self._workspace, options=replace(options, include_dirs=folders, defines=defines))

    def _tree(self, root: Path, toolchain: Toolchain, finding: Finding) -> Tree:
        torch = installed_torch()
        include_dirs = self._workspace_for(finding).options.include_dirs
        key = root, toolchain.platform, include_dirs
        with self._lock:
            if key not in self._trees:
                system_dirs = [*toolchain.system_dirs, *(torch.include_dirs if torch else ())]
                self._trees[key] = Tree(root, include_dirs, system_dirs)
            return self._trees[key]

    def prepare(self, repro: Repro) -> Repro:
        finding, toolchain = repro.finding, self.toolchain(repro.finding)
        root = root_of(finding, self._workspace)
        plan = Plan(
            check=CHECK_OF_RULE[finding.rule], platform=toolchain.platform, compiler=toolchain.version, root=str(root)
        )
        try:
            tree = self._tree(root, toolchain, finding)
            if plan.check == "minmax":
                return self._minmax(repro, replace(plan, ordinal=minmax.ordinal_of(tree, finding)), tree, toolchain)
            return self._with_entries(repro, plan, tree, toolchain)
        except Unbuildable as error:
            return replace(repro, problem=str(error), help=error.help)
        except OSError as error:
            return replace(repro, problem=f"cannot use {error.filename}: {error.strerror}")

    def rebuild(self, repro: Repro, root: Path | None) -> Repro:
        """Build the untouched code again from the source as it is now, for the same input and reference."""
        plan = msgspec.convert(repro.plan, Plan)
        old_root, root = Path(plan.root), root or Path(plan.root)
        toolchain = self.toolchain(repro.finding)
        moved = replace(repro.finding, path=str(root / plan.path))
        tree = self._tree(root, toolchain, moved)
        trace = repro.trace and _moved(repro.trace, old_root, root)
        plan = replace(plan, is_rebuilt=True, compiler=toolchain.version)
        if plan.check == "minmax":
            return replace(self._minmax(replace(repro, finding=moved), plan, tree, toolchain), finding=repro.finding)
        assert trace
        folder = self._workspace.bundle / repro.name
        entries = (
            EntryBuilder(moved, trace, entry.call, tree, toolchain, self._workspace_for(moved)).rebuild(entry, folder)
            for entry in plan.entries
        )
        return self._finished(repro, replace(plan, entries=tuple(entries)))

    def _minmax(self, repro: Repro, plan: Plan, tree: Tree, toolchain: Toolchain) -> Repro:
        script = self._workspace.bundle / repro.name / script_name(repro.name)
        expression = minmax.build(tree, repro.finding, repro.trace, plan.ordinal, toolchain, script)
        return self._finished(repro, replace(plan, expression=expression))

    def _with_entries(self, repro: Repro, plan: Plan, tree: Tree, toolchain: Toolchain) -> Repro:
        finding, trace = repro.finding, repro.trace and _moved(repro.trace, Path(plan.root), Path(plan.root))
        if trace is None or not trace.witness.calls:
            raise Unbuildable("the analysis found no input that reaches it", "run it where its launcher is in the tree")
        entries: list[Entry] = []
        failures: list[tuple[str, Unbuildable]] = []
        is_lazy, is_thrifty = self._workspace.builds == "one entry", self._workspace.builds == "likely entries"

        def build_first_of(indices: Iterable[int]) -> None:
            for index in indices:
                function = trace.witness.calls[index].function
                if entries and (is_lazy or (is_thrifty and entries[-1].is_certain)):
                    return
                if any(entry.function == function for entry in entries):  # they would share a folder
                    continue
                try:
                    builder = EntryBuilder(finding, trace, index, tree, toolchain, self._workspace_for(finding))
                    # torch's headers are slow to build, and a second launcher would be given the same tensors.
                    if not (builder.takes_tensors and any(entry.glue.takes_tensors for entry in entries)):
                        return entries.append(builder.build(self._workspace.bundle / repro.name))
                except Unbuildable as error:
                    failures.append((function, error))
                except CompileError as error:
                    failures.append((function, Unbuildable(f"it does not link: {error}")))

        # The outermost launcher runs the most checks. The innermost, and then the kernel, need the least set-up.
        points = list(self._entry_points(finding, trace.witness, plan))
        hosts = [index for index in points if trace.witness.calls[index].kind == "host"]
        build_first_of(hosts)
        build_first_of(reversed([index for index in hosts if entries and index > entries[0].call]))
        build_first_of(index for index in points if index not in hosts)
        notes = tuple(f"cannot enter at `{function}`: {error}" for function, error in failures)
        if not entries:
            if not failures:
                raise Unbuildable("only a launcher can show this fault, and none that can be called leads to it")
            raise Unbuildable(notes[-1], failures[-1][1].help.replace("NAME", failures[-1][0]))
        has_more = is_lazy and entries[-1].call != points[-1]
        return self._finished(repro, replace(plan, entries=tuple(entries), notes=notes, has_more_entries=has_more))

    def _entry_points(self, finding: Finding, run: Run, plan: Plan) -> Iterator[int]:
        """The calls at or above the fault, outermost first."""
        path = os.path.realpath(finding.path)
        holders = (
            i for i, call in enumerate(run.calls) if call.path == path and call.line <= finding.line <= call.end_line
        )
        last = max(holders, default=len(run.calls) - 1)
        for index, call in enumerate(run.calls[: last + 1]):
            can_enter = call.kind == "host" or (call.kind == "kernel" and plan.check in ("overflow", "amax"))
            if can_enter and call.function != "main" and self._workspace.settings.function(call.function).enter:
                yield index

    def _finished(self, repro: Repro, plan: Plan) -> Repro:
        path = os.path.relpath(os.path.realpath(repro.finding.path), plan.root)
        plan = replace(plan, path=plan.path or path)
        needs_gpu, memory = bool(plan.entries) and not plan.entries[0].compile_error, 0
        if plan.entries:
            cases = next(candidates(repro.finding, plan.check, plan.entries[0], self._workspace.options.gpu_memory))
            script = self._workspace.bundle / repro.name / script_name(repro.name)
            script.write_text(render(repro.finding, plan.check, plan.entries[0], cases), "utf-8")
            memory = 2 * cases.guard_bytes + cases.bytes * (3 if plan.entries[0].glue.takes_tensors else 1) + (3 << 30)
        return replace(repro, plan=msgspec.to_builtins(plan), needs_gpu=needs_gpu, memory=memory)


def _moved(trace: Trace, old_root: Path, root: Path) -> Trace:
    def moved(run: Run) -> Run:
        paths = (os.path.realpath(root / os.path.relpath(os.path.realpath(call.path), old_root)) for call in run.calls)
        return replace(run, calls=tuple(replace(call, path=path) for call, path in zip(run.calls, paths, strict=True)))

    return replace(trace, witness=moved(trace.witness), control=moved(trace.control))
