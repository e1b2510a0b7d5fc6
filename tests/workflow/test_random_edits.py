"""After a seeded small edit, the hook reports what two full scans with no cache differ by."""

import os
import random
import re
import shutil
from pathlib import Path

import pytest

import kscan
from kscan.workflow.compare import REVISION_KEYS, introduced
from kscan.workflow.files import on_disk
from kscan.workflow.lineage import Lineage

FIXTURES = Path(__file__).parents[2] / "fixtures"
TREES = [FIXTURES / name for name in ("index", "narrowing", "flow", "guards", "types", "torch", "torch_rocm", "hip")]
SPREAD = Path(__file__).parent / "spread_over_files"
EDITS = int(os.environ.get("KSCAN_TEST_EDITS", 3))
REPLACEMENTS = [
    (r"^  +(?:.*; +// expect: .*|if .* return;.*|\w*CHECK\w*\(.*;|.*<<<.*;|\w+\(.*\);)$", ""),
    (r"\b(?:u?int64_t|size_t|long long|long)\b", "int"),
    (r"\b\d{3,}\b", "2000000000"),
    (r"\b(?:blockIdx|threadIdx)\.[xyz]\b", "0"),
    (r"^#(?:include \"|define |pragma ).*[^\\\n]$", ""),
    (r"^#ifdef\b", "#ifndef"),
    (r"(?<=#include \")(?:wide|small)_", "other_"),
    (r" <=? ", " >= "),
    (r"^  m\.def.*", ""),
    (r"^(?:using|typedef|constexpr) .*;$", ""),
    (r"\A(?s:.*)", ""),  # the file is deleted
]


def full_scan():
    return kscan.scan(".", min_confidence="low", options=kscan.Options(cache=False, jobs=1)).findings


def save(project, name, text):
    """An empty file is left out."""
    path = project.write(name, text)
    if not text:
        path.unlink()
    return path


def places(findings):
    return sorted((finding.path, finding.line, finding.rule) for finding in findings)


def edits_of(texts, chance):
    """Each kind of edit is as likely as any other."""
    kinds = [
        [
            (name, text[: found.start()] + replacement + text[found.end() :])
            for name, text in texts.items()
            for found in re.finditer(pattern, text, re.MULTILINE)
        ]
        for pattern, replacement in REPLACEMENTS
    ]
    drawn = [(chance.random() * len(kind), edit) for kind in kinds for edit in kind]
    return [edit for _, edit in sorted(drawn)]


@pytest.mark.parametrize("tree", [*TREES, SPREAD], ids=lambda tree: tree.name)
def test_the_hook_reports_what_full_scans_differ_by(project, tree):
    shutil.copytree(tree, project.root, dirs_exist_ok=True)
    texts = {path.name: path.read_text() for path in sorted(tree.iterdir())}
    original, differing = full_scan(), []
    for name, edited in edits_of(texts, random.Random(tree.name))[: EDITS * len(texts)]:
        path = save(project, name, edited)
        scans = {texts[name]: original, edited: full_scan()}
        for before, after in ((texts[name], edited), (edited, texts[name])):
            save(project, name, before)
            project.commit()
            save(project, name, after)
            project.git("add", "--all")
            old = {path: before.encode() or None}
            lineage = Lineage(project.root, on_disk, lambda path, old=old: old.get(path, on_disk(path)))
            new = introduced(scans[after], scans[before], REVISION_KEYS, lineage.continues)
            report = project.report("--staged", "--min-confidence", "low")
            reported = sorted((finding["path"], finding["line"], finding["rule"]) for finding in report["findings"])
            if reported != places(new):
                differing.append((project.git("diff", "--cached", "--unified=0"), reported, places(new)))
    assert not differing, "\n".join(f"{diff}\nhook: {hook}\nfull: {full}" for diff, hook, full in differing)
