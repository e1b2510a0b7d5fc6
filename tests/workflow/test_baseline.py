import json

import pytest

BASELINE = ("--baseline", "known.json")


@pytest.fixture
def adopted(project):
    project.write("src/old.cu", project.faulty("old"))
    assert project.kscan("--write-baseline", "known.json").exit_code == 0
    return project


def entries(project):
    return [(entry["path"], entry["function"]) for entry in json.loads(project.read("known.json"))["accepted"]]


def test_only_new_findings_are_reported(adopted):
    assert adopted.kscan(*BASELINE).exit_code == 0
    adopted.write("src/new.cu", adopted.faulty("fresh"))
    assert adopted.found(*BASELINE) == [("src/new.cu", 6)]
    assert adopted.report(*BASELINE)["summary"]["known"] == 1


def test_it_survives_moved_lines_and_reformatting(adopted):
    adopted.edit("src/old.cu", "row * cols + col", "row*cols\n\t\t+col")
    adopted.write("src/old.cu", adopted.sound("first") + adopted.read("src/old.cu").replace("\n", "\r\n"))
    assert adopted.found(*BASELINE) == []


def test_a_moved_file_is_known_and_a_copy_is_new(adopted):
    adopted.write("src/copy.cu", adopted.read("src/old.cu"))
    assert adopted.found("src/copy.cu", *BASELINE) == [("src/copy.cu", 6)]
    (adopted.root / "src/old.cu").unlink()
    assert adopted.found(*BASELINE) == []


def test_a_second_instance_in_the_same_function_is_new(adopted):
    adopted.edit("src/old.cu", "1.0f;", "1.0f;\n    out[row * cols + col] += 2.0f;")
    assert len(adopted.found(*BASELINE)) == len(adopted.found()) - 1 == 1


def test_the_config_names_it_and_it_works_from_any_folder(adopted, monkeypatch):
    adopted.write("kscan.toml", 'baseline = "known.json"')
    monkeypatch.chdir("src")
    assert adopted.found() == []


def test_rewriting_part_of_the_tree_keeps_the_rest_in_order(adopted):
    adopted.write("lib/new.cu", adopted.faulty("fresh"))
    adopted.kscan("lib", "--write-baseline", "known.json")
    assert entries(adopted) == [("lib/new.cu", "fresh_kernel"), ("src/old.cu", "old_kernel")]
    adopted.write("src/old.cu", adopted.sound("old"))
    adopted.kscan("--write-baseline", "known.json")
    assert entries(adopted) == [("lib/new.cu", "fresh_kernel")]


def test_it_is_read_as_an_editor_saves_it(adopted):
    adopted.write("known.json", "\ufeff" + adopted.read("known.json").replace("\n", "\r\n"))
    assert adopted.found(*BASELINE) == []


@pytest.mark.parametrize(
    ("text", "cause"), [('{"version": 2}', "upgrade"), ("<<<<<<< HEAD", "not a kscan baseline"), ("[]", "known.json")]
)
def test_a_file_that_cannot_be_read_is_refused(project, text, cause):
    project.write("known.json", text)
    assert cause in project.refusal(*BASELINE)


def test_a_missing_one_says_how_to_write_it(project):
    assert "--write-baseline known.json" in project.refusal(*BASELINE)


def test_a_source_file_is_never_overwritten(adopted):
    assert "left alone" in adopted.refusal("--write-baseline", "src/old.cu")
    assert adopted.read("src/old.cu") == adopted.faulty("old")
