"""A file as people really save it gives the findings of a clean one."""

import shutil
import subprocess
from collections import Counter

import pytest

from kscan.source import SourceText, decode

SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom-and-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "mixed-line-ends": lambda text: text.replace("\n", "\r\n", 3).encode(),
    "latin-1": lambda text: text.replace("here", "déjà vu").replace("One", "Größe:").encode("latin-1"),
    "tabs": lambda text: text.replace("  ", "\t").encode(),
    "no-final-newline": lambda text: text.rstrip().encode(),
    "trailing-spaces": lambda text: text.replace("\n", "  \n").encode(),
    "non-ascii-before": lambda text: text.replace("here", "行 → 🙂").encode(),
    "other-line-breaks": lambda text: text.replace("here", "\f\x85\u2028").replace("\n\n", "\n\f\n").encode(),
}


def marked_text(finding, data):
    text = SourceText(decode(data))
    return text.text[text.offset(finding.line, finding.column) : text.offset(finding.end_line, finding.end_column)]


@pytest.mark.parametrize("form", SAVED_AS)
def test_encodings_and_white_space(project, form):
    project.write("a.cu", project.faulty)
    [clean] = project.scan()
    data = SAVED_AS[form](project.faulty)
    project.write("a.cu", data)
    [found] = project.scan()
    assert marked_text(found, data) == marked_text(clean, project.faulty.encode())
    assert marked_text(found, data).startswith("row * cols")
    same = ("id", "line", "message", "confidence", "witness")
    assert [getattr(found, field) for field in same] == [getattr(clean, field) for field in same]
    assert [place.line for place in found.related] == [place.line for place in clean.related]


@pytest.mark.parametrize("form", ["bom", "latin-1"])
def test_a_header_is_read_in_the_same_way(project, form):
    project.write("types.h", SAVED_AS[form]("#define ROW_TYPE int /* here */\n"))
    project.write("a.cu", '#include "types.h"\n' + project.faulty.replace("int row =", "ROW_TYPE row ="))
    assert [finding["line"] for finding in project.report()["findings"]] == [10]


def test_a_latin_1_line_is_reported_twice_alike(project):
    project.write("a.cu", SAVED_AS["latin-1"](project.faulty))
    assert project.report()["findings"][0]["line"] == 9
    assert project.run() == project.run("--no-cache")


@pytest.mark.parametrize("name", ["two words/my kernel.cu", "données/noyau é.cu", "-dash/[a]*%s.cu", 'it\'s/"a".cu'])
def test_odd_paths(project, name):
    project.write(name, project.faulty)
    assert [(f.path, f.line) for f in project.scan()] == [(name, 9)]
    assert [(f["path"], f["line"]) for f in project.report("--", name)["findings"]] == [(name, 9)]


def test_a_path_that_is_not_utf_8(project):
    project.write("caf\udce9.cu", project.faulty)
    assert [finding["line"] for finding in project.report()["findings"]] == [9]


@pytest.mark.skipif(not shutil.which("clang-format"), reason="clang-format is not installed")
@pytest.mark.parametrize("style", ["GNU", "{BasedOnStyle: Mozilla, ColumnLimit: 50, SpacesInAngles: true}"])
@pytest.mark.parametrize("folder", ["index", "flow", "parsing", "types", "amax", "hip", "torch", "defines_opencl"])
def test_another_style_of_formatting(project, folder, style):
    def findings():
        return Counter((f.function, f.rule, f.confidence, f.id) for f in project.scan())

    project.copy_fixtures(folder)
    before = findings()
    subprocess.run(["clang-format", "-i", f"--style={style}", *(project.root / folder).iterdir()], check=True)
    assert before and findings() == before
