"""The benchmarks' command line."""

from __future__ import annotations

import json
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import click

from .census import take_census
from .corpus import checkout, pinned_trees
from .labels import draw, read_sample, wilson_interval
from .scanner import THIS_KSCAN, Kscan
from .scoring import RIGHT, SUITES, Tool, judge, load_cases
from .tidy import ClangTidy
from .versions import changes, kscan_at

# The unseen trees have guided no change, and are only for a published sample.
TREES = pinned_trees() | pinned_trees("unseen-trees")
FIGURES = ("help", "hook", "large-file", "rescan", "one-core", "two-cores", "memory", "clang-tidy", "large")
CONFIDENCES = click.Choice(["low", "medium", "high"])
FOLDER = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)

kscan_option = click.option("--kscan", default=THIS_KSCAN, metavar="COMMAND", help="The kscan to measure.")
confidence_option = click.option("--min-confidence", type=CONFIDENCES, default="medium", show_default=True)
trees_option = click.option(
    "--tree",
    "trees",
    type=click.Choice(list(TREES)),
    multiple=True,
    default=list(pinned_trees()),
    help="Default: all but the unseen trees.",
)


def tidy_options(command: Callable[..., None]) -> Callable[..., None]:
    program = click.option("--clang-tidy", metavar="PROGRAM", help="Measure this clang-tidy.")
    headers = click.option("-I", "include_dirs", type=FOLDER, multiple=True, help="More headers for clang-tidy.")
    return program(headers(command))


@click.group()
def main() -> None:
    """Measure kscan on public code.

    Commits are read from $KSCAN_CLONES/owner+name where that has them, and fetched otherwise.
    Trees are unpacked under $KSCAN_BENCHMARK_DIR, by default in the user's cache folder.
    """


@main.command()
@click.argument("name", type=click.Choice(list(TREES)))
def tree(name: str) -> None:
    """Print the folder of a pinned tree."""
    click.echo(checkout(TREES[name]))


@main.command()
@click.argument("suite", type=click.Choice(SUITES))
@click.argument("prefixes", nargs=-1)
@kscan_option
@confidence_option
@tidy_options
@click.option("--audit", is_flag=True, help="For fixes: right if a site is a fault or undecided before the fix.")
@click.option("--need", type=click.FloatRange(0, 1), default=0, help="Exit 1 if a smaller share is right.")
def score(
    suite: str,
    prefixes: tuple[str, ...],
    kscan: str,
    min_confidence: str,
    clang_tidy: str | None,
    include_dirs: tuple[Path, ...],
    audit: bool,
    need: float,
) -> None:
    """Print each case that is wrong, then the share that is right. PREFIXES choose cases by id."""
    cases = load_cases(suite, prefixes)
    if not cases:
        raise click.UsageError(f"no case in {suite} starts with {' or '.join(prefixes)}")
    tool: Tool = ClangTidy(clang_tidy, include_dirs) if clang_tidy else Kscan(kscan, min_confidence, audit)
    counts: Counter[str] = Counter()
    sites = 0
    for case, (verdict, hit) in zip(
        cases, judge(tool, suite, cases, site_files_only=bool(clang_tidy), audit=audit), strict=True
    ):
        counts[verdict] += 1
        sites += hit
        if verdict not in RIGHT and suite != "held-out":
            click.echo(f"{verdict:8}{case.id}: {case.summary}")
    share = sum(counts[verdict] for verdict in RIGHT) / len(cases)
    tally = ", ".join(f"{count} {verdict}" for verdict, count in sorted(counts.items()))
    click.echo(f"{suite}: {share:.0%} right of {len(cases)} ({tally})")
    if total := sum(len(case.sites) for case in cases):
        click.echo(f"{sites} of their {total} sites are covered, {sites / total:.0%}")
    sys.exit(share < need)


@main.command()
@click.argument("old")
@click.argument("new", required=False)
@trees_option
@confidence_option
def compare(old: str, new: str | None, trees: tuple[str, ...], min_confidence: str) -> None:
    """Show how the JSON reports of two git revisions of kscan differ. NEW defaults to the work tree."""
    with tempfile.TemporaryDirectory() as scratch:
        before = kscan_at(old, Path(scratch, "old"), min_confidence)
        after = kscan_at(new, Path(scratch, "new"), min_confidence)
        for name in trees:
            folder = checkout(TREES[name])
            counts: Counter[str] = Counter()
            for change, what in changes(*(json.loads(kscan.output(folder, ["."])) for kscan in (before, after))):
                counts[change] += 1
                click.echo(f"{change:9}{what}")
            click.echo(f"{name}: {', '.join(f'{n} {change}' for change, n in sorted(counts.items())) or 'identical'}")


@main.command()
@click.argument("confidence", type=click.Choice([*CONFIDENCES.choices, "safe"]))
@click.argument("output", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--seed", type=int, required=True)
@click.option("--size", type=click.IntRange(1), default=50, show_default=True)
@trees_option
@kscan_option
def sample(confidence: str, output: Path, seed: int, size: int, trees: tuple[str, ...], kscan: str) -> None:
    """Draw findings of one CONFIDENCE, or safe sites, print them, and write a labels file to fill in."""
    if output.exists():
        raise click.ClickException(f"{output} exists, and may hold labels; choose another name or remove it")
    tool = Kscan(kscan, audit=True) if confidence == "safe" else Kscan(kscan, confidence)
    findings = {name: tool(checkout(TREES[name]), ["."]) for name in trees}
    drawn = draw(findings, confidence, size, seed)
    drawn.write(output)
    by_place = {(name, a.path, a.line, a.column, a.rule): a for name in trees for a in findings[name]}
    for label in drawn.labels:
        click.echo(f"{label.tree}/{by_place[label.tree, label.path, label.line, label.column, label.rule]}")
    click.echo(f"drew {len(drawn.labels)} of {drawn.population}; set `true` and `reason` for each in {output}")


@main.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def precision(file: Path) -> None:
    """Print the findings that a labels file calls false, then the share that is true."""
    judged = read_sample(file)
    verdicts = [label.true for label in judged.labels]
    if not verdicts or None in verdicts:
        raise click.ClickException(f"{file}: {verdicts.count(None)} of {len(verdicts)} findings are not judged")
    for label in judged.labels:
        if not label.true:
            click.echo(f"false  {label.tree}/{label.path}:{label.line}: {label.reason}")
    true, total = verdicts.count(True), len(verdicts)
    low, high = wilson_interval(true, total)
    click.echo(
        f"{judged.confidence}: {true} of {total} true, {true / total:.0%} (95% interval {low:.0%} to {high:.0%})"
    )
    if examples := [label.example_valid for label in judged.labels if label.example_valid is not None]:
        click.echo(f"{sum(examples)} of {len(examples)} examples are valid")


@main.command()
@trees_option
@kscan_option
def coverage(trees: tuple[str, ...], kscan: str) -> None:
    """Set the kernels that kscan analysed, and reached from a launch, against a plain text count."""
    click.echo(f"{'tree':20}{'in text':>9}{'analysed':>10}{'share':>8}{'launched':>10}{'resolved':>10}{'share':>8}")
    for name in trees:
        folder = checkout(TREES[name])
        defined, launched = take_census(folder)
        summary = Kscan(kscan).report(folder, ["."]).summary
        analysed = summary.kernels - summary.kernels_not_analyzed
        click.echo(
            f"{name:20}{defined:9}{analysed:10}{analysed / defined:8.1%}"
            f"{launched:10}{summary.kernels_launched:10}{summary.kernels_launched / max(launched, 1):8.1%}"
        )


@main.command()
@trees_option
@kscan_option
def ledger(trees: tuple[str, ...], kscan: str) -> None:
    """Count each tree's sites by outcome, and the undecided ones by cause."""
    for name in trees:
        sites = Kscan(kscan, audit=True).report(checkout(TREES[name]), ["."]).sites
        outcomes, causes = Counter(site.outcome for site in sites), Counter(site.cause for site in sites if site.cause)
        share = outcomes["undecided"] / max(len(sites), 1)
        click.echo(
            f"{name}: {len(sites)} sites, {outcomes['safe']} safe, {outcomes['fault']} faults, {share:.1%} undecided"
        )
        click.echo("  " + ", ".join(f"{count} {cause}" for cause, count in causes.most_common()))


@main.command()
@kscan_option
@tidy_options
@click.option("--repeats", type=click.IntRange(1), default=3, show_default=True, help="Runs behind each median.")
@click.option("--large/--no-large", default=True, help="Also scan a tree ten times as large.")
@click.argument("figures", nargs=-1, type=click.Choice(FIGURES))
def speed(
    kscan: str,
    clang_tidy: str | None,
    include_dirs: tuple[Path, ...],
    repeats: int,
    large: bool,
    figures: tuple[str, ...],
) -> None:
    """Measure time and memory on aten: the figures named, or else all.

    Needs Linux, the `benchmarks` extra and an idle machine.
    """
    from .speed import Bench, measure

    tidy = ClangTidy(clang_tidy, include_dirs) if clang_tidy else None
    if "clang-tidy" in figures and tidy is None:
        raise click.UsageError("the clang-tidy figure needs --clang-tidy")
    chosen = figures or [name for name in FIGURES if large or name != "large"]
    with tempfile.TemporaryDirectory() as scratch:
        for row in measure(Bench(kscan, Path(scratch), repeats), checkout(TREES["pytorch"]), tidy, chosen):
            click.echo(row)


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
