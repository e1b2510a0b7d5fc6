"""Wording that the formats share. It is plain text, which each format then escapes in its own way."""

from __future__ import annotations

import shlex
from collections import Counter, defaultdict
from collections.abc import Sequence

from kscan.findings import Finding, Harm, Problem, Witness
from kscan.report.escape import one_line
from kscan.report.model import Report
from kscan.verdict import OUTCOMES, Verdict

HARMS: dict[Harm, str] = {"wrong-result": "wrong result", "crash": "crash", "refused": "refused launch"}
_HARM_NOTES: dict[Harm, str] = {
    "wrong-result": "a wrong result, with no error",
    "crash": "a crash or a hang",
    "refused": "a refused launch or allocation",
}
_LEAST_MEMORY_SHOWN = 2**20  # less mostly means that the buffers were not seen
_MOST_FILES_LISTED = 8
_MOST_LINES_LISTED = 12


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(number: int) -> str:
    for power, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
        if number >= 2**power:
            return f"{number / 2**power:,.1f}".removesuffix(".0") + f" {unit}"
    return count(number, "byte")


def example(witness: Witness) -> str:
    shapes = [f"{name} of shape {tuple(shape)}" for name, shape in witness.shapes.items()]
    shown = tuple(f"{name}.size(" for name in witness.shapes)
    values = [f"{name} = {value}" for name, value in witness.values.items() if not name.startswith(shown)]
    others = ["other sizes to match"] if witness.partial and (shapes or values) else []
    parts = [", ".join([*shapes, *values, *others])]
    if witness.lengths:
        held = ", ".join(f"{length} in {name}" for name, length in witness.lengths.items())
        parts.append("at least " + held.replace(" in ", " elements in ", 1))
    if witness.reaches:
        subject = f"`{witness.expression}` " if witness.expression else ""
        parts.append(f"{subject}reaches {witness.reaches}" + (f", past {witness.limit}" if witness.limit else ""))
    if witness.bytes >= _LEAST_MEMORY_SHOWN:
        parts.append(f"needs at least {size(witness.bytes)}")
    if witness.after:
        parts.append(f"{witness.after} fails first")
    return "; ".join(filter(None, parts))


def notes(report: Report, finding: Finding) -> list[tuple[str, str]]:
    """The labelled lines under a finding: how to trigger it, how to fix it, and how sure it is."""
    verdict = report.verdict(finding)
    lines = []
    if (witness := finding.witness) is not None:
        lines.append(("fails when", witness.threshold))
        if not (verdict and "input" in verdict.evidence):
            lines.append(
                ("example", example(witness) + "; only an odd shape was found to fail" * (witness.rarity == "odd"))
            )
    lines.append(("harm", "" if verdict and verdict.is_confirmed else _HARM_NOTES[finding.harm]))
    lines.append(("help", finding.help))
    lines += [("confidence", _confidence(finding))] if verdict is None else _verdict_notes(verdict)
    return [(label, text) for label, text in lines if text]


def _confidence(finding: Finding) -> str:
    text = f"{finding.confidence} ({finding.doubt})" if finding.doubt else finding.confidence
    path = f"./{finding.path}" if finding.path.startswith(("-", "@")) else finding.path
    return f"{text}, not yet run; try `kscan confirm {shlex.quote(f'{path}:{finding.line}')}`"


def _verdict_notes(verdict: Verdict) -> list[tuple[str, str]]:
    return [
        ("verdict", f"{verdict.outcome}: {verdict.summary}"),
        *verdict.evidence.items(),
        ("ran with", ", ".join(f"{name} {value}" for name, value in verdict.environment.items())),
        ("next", verdict.help),
        ("repro", verdict.script),
        ("bug report", verdict.report),
    ]


def cause(group: Sequence[Finding]) -> str:
    return f"{len(group):,} findings have one cause: {group[0].cause}" if len(group) > 1 else ""


def other_places(group: Sequence[Finding]) -> list[str]:
    """Those after the first, a file to a line."""
    by_file = defaultdict(set)
    for finding in group[1:]:
        by_file[finding.path].add(finding.line)
    files = [f"{path}:{_some(list(map(str, sorted(lines))))}" for path, lines in sorted(by_file.items())]
    more = len(files) - _MOST_FILES_LISTED
    return files if more <= 1 else [*files[:_MOST_FILES_LISTED], f"and in {more:,} more files"]


def _some(items: list[str]) -> str:
    more = len(items) - _MOST_LINES_LISTED
    return ", ".join(items[:_MOST_LINES_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def headline(report: Report, finding: Finding) -> str:
    verdict = report.verdict(finding)
    return f"{finding.message} ({verdict.outcome if verdict else f'{finding.confidence} confidence'})"


def description(report: Report, finding: Finding) -> list[str]:
    """A finding in full, for formats that show the source themselves."""
    lines = [f"{finding.message}: {finding.label}" if finding.label else finding.message]
    lines += [f"{label}: {text}" for label, text in notes(report, finding)]
    lines += [f"see {place.path}:{place.line}: {place.message}" for place in finding.related]
    return list(map(one_line, lines))


def place(problem: Problem) -> str:
    return f"{problem.path}:{problem.line}" if problem.line else problem.path


def remarks(report: Report) -> list[tuple[str, Problem, str]]:
    """What the reader should know besides the findings, as (kind, where, text)."""
    summary = report.summary
    kernels = summary.not_analyzed if report.list_unanalyzed else ()
    return [
        *(("skipped-file", file, f"file not scanned: {file.reason}") for file in summary.skipped),
        *(("kernel-not-analyzed", k, f"kernel `{k.function}` not analyzed: {k.reason}") for k in kernels),
        *(("unused-suppression", comment, comment.reason) for comment in report.unused_suppressions),
    ]


def closing(report: Report) -> list[str]:
    """The summary: what was found, what is not shown, and what was looked at."""
    parts = (_fixed, _found, _grouped, _verdicts, _fixable, _not_shown, _scanned)
    return [line for part in parts if (line := part(report))]


def _grouped(report: Report) -> str:
    groups = len(report.groups())
    if groups == len(report.findings):
        return ""
    return f"They form {count(groups, 'group')}, by the patch that cures them (see --ungrouped)."


def _fixed(report: Report) -> str:
    files = count(len({edit.path for finding in report.fixed for edit in finding.fix}), "file")
    unproved = f"; for {report.fixed_unproved:,}, sites of the kernel stay undecided (see --audit)"
    return (
        f"Fixed {count(len(report.fixed), 'finding')} in {files}{unproved * bool(report.fixed_unproved)}."
        if report.fixed
        else ""
    )


def _found(report: Report) -> str:
    noun = "new finding" if report.known else "finding"
    left = " left" if report.fixed else ""
    if not report.findings:
        return f"No {noun}s{left}."
    by_rule = Counter(finding.rule for finding in report.findings)
    rules = ", ".join(f"{number:,} {rule}" for rule, number in by_rule.most_common())
    return f"{count(len(report.findings), noun)}{left}: {rules}."


def _verdicts(report: Report) -> str:
    if report.verdicts is None or not report.findings:
        return ""
    outcomes = Counter(verdict.outcome if verdict else "not run" for verdict in map(report.verdict, report.findings))
    return f"Verdicts: {', '.join(f'{outcomes[name]:,} {name}' for name in (*OUTCOMES, 'not run') if outcomes[name])}."


def _fixable(report: Report) -> str:
    fixable = sum(bool(finding.fix) for finding in report.findings)
    if not fixable or report.verdicts is not None or not report.fix_command:
        return ""
    return f"{fixable:,} can be fixed with `{report.fix_command}`."


def _not_shown(report: Report) -> str:
    groups = (
        (len(report.findings) - len(report.ranked()), "of lower rank (see --top)"),
        (report.summary.hidden, "hidden at lower confidence (see --min-confidence)"),
        (report.known, "already known"),
        (report.suppressed, "suppressed"),
    )
    parts = [f"{number:,} {text}" for number, text in groups if number]
    return f"Not shown: {', '.join(parts)}." if parts else ""


def _scanned(report: Report) -> str:
    summary = report.summary
    if report.verdicts is not None and not summary.files and not summary.skipped:
        return ""
    parts = [f"Scanned {count(summary.files, 'file')} with {count(summary.kernels, 'kernel')}"]
    if summary.kernels:
        parts[0] += f": {summary.kernels_safe:,} safe, {summary.kernels_faulty:,} faulty"
        parts[0] += f", {summary.kernels_undecided:,} undecided"
    if summary.kernels_not_analyzed:
        hint = "" if report.list_unanalyzed or report.verdicts is not None else " (see --list-unanalyzed)"
        parts.append(f"{count(summary.kernels_not_analyzed, 'kernel')} not analyzed{hint}")
    if summary.skipped:
        parts.append(f"{count(len(summary.skipped), 'file')} skipped")
    return "; ".join(parts) + "."
