"""A Markdown report to paste into the project's issue tracker.

Whatever comes from the scanned source goes in an indented code block, where nothing is markup.
"""

from __future__ import annotations

from collections.abc import Iterable

from kscan.findings import Finding
from kscan.verdict import Verdict
from kscan_validate.operator.plan import Plan
from kscan_validate.operator.reading import Trial
from kscan_validate.operator.script import expectation
from kscan_validate.operator.verdicts import Build, attribution, gib, inputs_text, reach, symptom


def write_report(finding: Finding, plan: Plan, trial: Trial, verdict: Verdict, script: str, build: Build) -> str:
    step = trial.step
    function, _, direction = step.experiment.title.partition(" ")
    is_seen = verdict.is_confirmed
    title = [f"`{function}`", direction, "fails" if is_seen else "passes ROCm's launch limit", "with", reach(step)]
    expected = f"The input repeats a small tile, and {expectation(step.experiment)}."
    simulated = [f"{key}: {verdict.evidence[key]}" for key in ("on ROCm", "simulation") if key in verdict.evidence]
    actual = [symptom(trial)] if is_seen else [verdict.summary, *simulated, "This has not been run on an AMD GPU."]
    control = _block([inputs_text(step, step.size.control_copies)])
    sections = {
        "Source": _block(
            [f"{plan.site}, in {plan.site.function}", f"    {plan.site.source}", "", finding.message]
            + (["", f"Note: {doubt}."] if is_seen and (doubt := attribution(trial, plan)) else [])
        ),
        "To reproduce": f"This needs {gib(step.size.bytes)} of free GPU memory.\n\n```python\n{script}```",
        "Expected": f"{expected} That holds for the control:\n\n{control}" if trial.has_run else expected,
        "Actual": _block([inputs_text(step, step.size.copies), *actual, f"kernel: {verdict.evidence.get('kernel')}"]),
        "Suggested fix": _block([finding.help]) if finding.help else "",
        "The same fault elsewhere": _siblings(plan),
        "Versions": _block(
            [
                f"torch {build.version} ({build.commit})",
                f"{build.toolkit}, {build.card}",
                verdict.evidence.get("source", ""),
            ]
        ).rstrip(),
    }
    body = [f"## {heading}\n\n{text}" for heading, text in sections.items() if text]
    return "\n\n".join([f"# {' '.join(filter(None, title))}", *body]) + "\n"


def _siblings(plan: Plan) -> str:
    if not plan.siblings:
        return ""
    lines = [line for site in plan.siblings for line in (f"{site}, in {site.function}", f"    {site.source}")]
    return f"kscan reports these by the same rule. This script does not test them.\n\n{_block(lines)}"


def _block(lines: Iterable[str]) -> str:
    shown = ("".join(character if character.isprintable() else " " for character in line) for line in lines)
    return "\n".join(f"    {line}".rstrip() for line in shown)
