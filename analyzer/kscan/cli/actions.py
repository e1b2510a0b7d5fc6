"""What a scan can do besides reporting: fix the findings, or record them in a baseline."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from kscan.cli.analyzer import Analyzer
from kscan.cli.output import tell
from kscan.cli.run import collect
from kscan.cli.settings import Settings
from kscan.errors import KscanError
from kscan.project.root import relative
from kscan.report.model import Report, Rewrite
from kscan.report.phrases import count
from kscan.workflow import baseline
from kscan.workflow.files import absolute, replace_files
from kscan.workflow.fix import Fixer


def propose_fixes(paths: Sequence[str], settings: Settings) -> Report:
    """The report, with the rewritten files in it. Nothing is written."""
    report, fixer = _plan(paths, _on_working_tree(settings))
    return replace(report, rewrites=tuple(_rewrites(fixer)))


def apply_fixes(paths: Sequence[str], settings: Settings) -> Report:
    """Write the fixes, and report what is left."""
    settings = _on_working_tree(settings)
    report, fixer = _plan(paths, settings)
    if rewrites := _rewrites(fixer):
        for rewrite in rewrites:
            if Path(rewrite.path).read_bytes() != rewrite.before:
                raise KscanError(f"{rewrite.path} changed while kscan was running; nothing was written")
        replace_files({Path(rewrite.path): rewrite.after for rewrite in rewrites})
        report = collect(paths, settings)
    return replace(report, fixed=tuple(fixer.fixed), fix_command="")


def _on_working_tree(settings: Settings) -> Settings:
    """Edits go to the files on disk, so those are scanned even if the index differs."""
    return replace(settings, from_index=False)


def _plan(paths: Sequence[str], settings: Settings) -> tuple[Report, Fixer]:
    report = collect(paths, settings)
    fixer = Fixer(Analyzer(settings), settings.min_confidence)
    fixer.fix(report.findings)
    for finding, obstacle in fixer.withheld:
        tell(
            f"{finding.path}:{finding.line}: not fixed, because the edit would leave this at "
            f"{obstacle.path}:{obstacle.line}: {obstacle.message}"
        )
    return report, fixer


def _rewrites(fixer: Fixer) -> list[Rewrite]:
    return [
        Rewrite(path=relative(path), before=fixer.originals[path], after=after)
        for path, after in sorted(fixer.contents.items())
        if after is not None and after != fixer.originals[path]
    ]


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
