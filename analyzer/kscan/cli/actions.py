"""What a scan can do besides reporting: fix the findings, or record them in a baseline."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from kscan.cli.auditor import Auditor
from kscan.cli.output import tell
from kscan.cli.run import collect
from kscan.cli.settings import Settings, common_folder
from kscan.cpp.builds import BuildCheck
from kscan.errors import KscanError
from kscan.findings import Finding
from kscan.project.root import find_root, relative
from kscan.report.model import Report, Rewrite
from kscan.report.phrases import count
from kscan.workflow import baseline
from kscan.workflow.files import absolute, replace_files
from kscan.workflow.fix import Fixer
from kscan.workflow.formatting import format_changes

Cause = TypeVar("Cause")


def propose_fixes(paths: Sequence[str], settings: Settings, *, check_build: bool = False) -> Report:
    """The report, with the rewritten files in it. Nothing is written."""
    report, _ = _plan(paths, _on_working_tree(settings), check_build)
    return report


def apply_fixes(paths: Sequence[str], settings: Settings, *, check_build: bool = False) -> Report:
    """Write the fixes, and report what is left."""
    settings = _on_working_tree(settings)
    report, fixer = _plan(paths, settings, check_build)
    if rewrites := report.rewrites:
        for rewrite in rewrites:
            if Path(rewrite.path).read_bytes() != rewrite.before:
                raise KscanError(f"{rewrite.path} changed while kscan was running; nothing was written")
        replace_files({Path(rewrite.path): rewrite.after for rewrite in rewrites})
        report = collect(paths, settings)
    return replace(report, fixed=tuple(fixer.fixed), fixed_unproved=len(fixer.unproved), fix_command="")


def _on_working_tree(settings: Settings) -> Settings:
    """Edits go to the files on disk, so those are scanned even if the index differs."""
    return replace(settings, from_index=False)


def _plan(paths: Sequence[str], settings: Settings, check_build: bool) -> tuple[Report, Fixer]:
    builds = BuildCheck(find_root(common_folder(paths)), settings.options) if check_build else None
    auditor = Auditor(settings)
    report = collect(paths, settings, auditor)
    fixer = Fixer(auditor, settings.min_confidence, builds.errors if builds else None)
    fixer.fix(report.findings)
    for line in (*_outcomes(fixer), *(_build_notes(builds, fixer.contents) if builds else ())):
        tell(line)
    return replace(report, rewrites=tuple(_rewrites(fixer))), fixer


def _outcomes(fixer: Fixer) -> Iterator[str]:
    for finding, reason in fixer.withheld:
        yield f"{finding.path}:{finding.line}: not fixed, because {reason}"
    for other, where in _sharing(fixer.incomplete):
        yield f"{where}: edited but not cured, because {_failure(other)}"
    for (name, sites), where in _sharing((f, ((*f.kernels, f.function)[0], sites)) for f, sites in fixer.unproved):
        yield (
            f"{where}: fixed, but `{name}` is not shown to be safe: {count(len(sites), 'site')} undecided, "
            f"such as {sites[0].path}:{sites[0].line}, where {sites[0].reason}"
        )
    for other in fixer.exposed:
        yield f"past the sizes that were fixed, {_failure(other)}"


def _sharing(pairs: Iterable[tuple[Finding, Cause]]) -> Iterator[tuple[Cause, str]]:
    """Each cause once, with the place of its first finding and the number of the others."""
    by_cause = defaultdict(list)
    for finding, cause in pairs:
        by_cause[cause].append(finding)
    for cause, (first, *others) in by_cause.items():
        yield cause, f"{first.path}:{first.line}" + (f" and {len(others):,} more" if others else "")


def _failure(finding: Finding) -> str:
    sizes = ", ".join(f"{name} = {size}" for name, size in finding.witness.values.items()) if finding.witness else ""
    return f"{finding.path}:{finding.line} still fails{f' at {sizes}' if sizes else ''}: {finding.message}"


def _build_notes(builds: BuildCheck, contents: Mapping[Path, bytes]) -> Iterator[str]:
    for problem in builds.unchecked(contents):
        yield f"{problem.path}: not checked, because {problem.reason}"
    for source, before, after in builds.compare(contents):
        if after is not None:
            yield f"{relative(source)}: builds"
            for name in sorted(before.kernels.keys() & after.kernels.keys()):
                old, new = before.kernels[name], after.kernels[name]
                yield (
                    f"  {name}: {old.registers} -> {new.registers} registers, "
                    f"{old.spilled_bytes} -> {new.spilled_bytes} bytes spilled"
                )


def _rewrites(fixer: Fixer) -> Iterator[Rewrite]:
    for path, after in sorted(fixer.contents.items()):
        name, before = relative(path), fixer.originals[path]
        try:
            after = format_changes(path, before, after)
        except KscanError as error:
            tell(f"{name}: not formatted, because {error}")
        if after != before:
            yield Rewrite(path=name, before=before, after=after)


def write_baseline(paths: Sequence[str], settings: Settings, file: Path) -> Report:
    """Accept every finding. The report counts them as known."""
    earlier = baseline.load_for_update(file)
    report = collect(paths, replace(settings, baseline=None))
    scanned = {absolute(path) for path in paths or ["."]}
    skipped = {absolute(problem.path) for problem in report.summary.skipped}

    def is_rescanned(path: Path, rule: str) -> bool:
        return rule in settings.rules and path not in skipped and not scanned.isdisjoint((path, *path.parents))

    total = baseline.write(file, report.findings, earlier, is_rescanned)
    tell(f"{file} now holds {count(total, 'finding')}")
    return replace(report, findings=(), known=len(report.findings))
