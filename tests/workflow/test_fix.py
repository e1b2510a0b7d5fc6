import os
import stat

import pytest

from kscan.findings import Edit, Finding
from kscan.workflow.files import read
from kscan.workflow.fix import Fixer

STORE = "out[row * cols + col] = 1.0f;"


def changed_lines(before, after):
    pairs = zip(before.splitlines(), after.splitlines(), strict=True)
    return [number for number, (old, new) in enumerate(pairs, 1) if old != new]


def test_one_operand_is_widened_and_a_second_run_changes_nothing(project):
    project.write("fill.cu", project.faulty())
    result = project.kscan("--fix")
    assert (result.exit_code, "Fixed 1 finding in 1 file." in result.stdout) == (0, True)
    fixed = project.read("fill.cu")
    assert changed_lines(project.faulty(), fixed) == [6]
    assert project.found() == []
    assert project.kscan("--fix").exit_code == 0
    assert project.read("fill.cu") == fixed


def test_the_value_is_followed_until_nothing_narrows(project):
    source = project.faulty().replace(STORE, "int base = row * cols;\n    int at = base + col;\n    out[at] = 1.0f;")
    project.write("fill.cu", source)
    assert project.kscan("--fix").exit_code == 0
    assert changed_lines(source, project.read("fill.cu")) == [6, 7]
    assert "int64_t at" in project.read("fill.cu")


def test_a_variable_that_one_fix_widens_is_not_cast_by_another(project):
    body = "int base = row * cols;\n    out[base + col] = 1.0f;\n    out[base * 2] = 2.0f;"
    project.write("fill.cu", project.faulty().replace(STORE, body))
    assert project.kscan("--fix").exit_code == 0
    assert "int64_t base" in project.read("fill.cu")
    assert "out[base * 2]" in project.read("fill.cu")


def test_every_other_byte_and_the_mode_are_kept(project):
    def as_saved(text):
        text = text.replace("    out[", "\t/* \udce9 ü */ out[").replace("\n", "\r\n").rstrip()
        return b"\xef\xbb\xbf" + text.encode(errors="surrogateescape")

    project.write("plain.cu", project.faulty())
    project.kscan("--fix", "plain.cu")
    expected = as_saved(project.read("plain.cu").replace("fill", "other"))
    path = project.write("odd name.cu", as_saved(project.faulty("other")))
    path.chmod(0o750)
    project.kscan("--fix", "odd name.cu")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (expected, 0o750)
    assert sorted(os.listdir()) == [".git", "odd name.cu", "plain.cu"]


@pytest.mark.parametrize("name", ["src/fill.cu", "a b.cu", 'quo"te é.cu'])
def test_the_patch_is_the_fix_and_changes_nothing(project, name):
    source = project.faulty().replace("\n", "\r\n").rstrip()
    project.write(name, source)
    result = project.kscan("--patch")
    assert (result.exit_code, project.read(name)) == (1, source)
    project.write("../fix.patch", result.stdout_bytes)
    project.kscan("--fix")
    project.git("apply", "--reverse", "../fix.patch")
    assert project.read(name) == source


def test_only_what_is_reported_gets_fixed(project):
    project.write("fill.cu", project.faulty("old"))
    project.commit()
    source = project.faulty("old") + project.faulty("fresh")
    project.write("fill.cu", source)
    project.git("add", "fill.cu")
    project.write("fill.cu", "// not staged\n" + source)
    assert project.kscan("--fix", "--staged").exit_code == 0
    assert changed_lines("\n" + source, project.read("fill.cu")) == [1, 20]


def test_a_launch_limit_gets_advice_only(project):
    source = project.sound().replace("blockIdx.x", "blockIdx.y").replace("<<<rows,", "<<<dim3(1, rows),")
    project.write("fill.cu", source)
    assert [finding["rule"] for finding in project.report("--fix")["findings"]] == ["grid-limit"]
    assert project.read("fill.cu") == source


def test_a_file_that_cannot_be_written_leaves_all_unchanged(project):
    project.write("a.cu", project.faulty("a"))
    project.write("b.cu", project.faulty("b")).chmod(0o444)
    assert "b.cu: it is read-only" in project.refusal("--fix")
    assert project.read("a.cu") == project.faulty("a")
    assert sorted(os.listdir()) == [".git", "a.cu", "b.cu"]


class WordAnalyzer:
    """Each line is a word. A word in `fixes` is a finding, whose fix is the word that it maps to."""

    def __init__(self, fixes):
        self.fixes = fixes

    def affected(self, changed, overlay):
        return list(changed)

    def findings(self, files, overlay):
        return [
            self.finding(path.name, line, word)
            for path in files
            for line, word in enumerate(read(path, overlay).decode().split(), 1)
            if word in self.fixes
        ]

    def finding(self, path, line, word):
        span = {"path": path, "line": line, "column": 1, "end_line": line, "end_column": len(word) + 1}
        fix = (Edit(**span, text=self.fixes[word]),) if self.fixes[word] else ()
        return Finding(id=word, rule="r", confidence="high", message=word, function="f", fix=fix, **span)


@pytest.mark.parametrize(
    "trouble",
    [{"x": "stuck", "stuck": None}, {"x": "x"}, {"x": "y", "y": "x"}],
    ids=["moves the fault", "cures nothing", "never settles"],
)
def test_a_fix_that_does_not_end_cleanly_is_withheld_alone(project, trouble):
    path, other = project.write("words", "a\nx\nb\n").resolve(), project.write("other", "b\n").resolve()
    analyzer = WordAnalyzer({"a": "ok", "b": "exposed", "exposed": "fine", **trouble})
    fixer = Fixer(analyzer, "medium")
    fixer.fix(analyzer.findings([path, other], {}))
    assert fixer.contents == {path: b"ok\nx\nfine\n", other: b"fine\n"}
    assert (len(fixer.fixed), [finding.id for finding, _ in fixer.withheld]) == (3, ["x"])
