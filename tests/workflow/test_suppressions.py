import pytest

import kscan

STORE = "    out[row * cols + col] = 1.0f;"
KERNEL = "__global__ void fill_kernel"
IGNORE = "// kscan: ignore[index-overflow] rows are few"


def unused(project, *arguments):
    return [(note["line"], note["reason"]) for note in project.report(*arguments)["summary"]["unused_suppressions"]]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (STORE, f"{STORE}  {IGNORE}"),
        (STORE, f"{STORE}  /* kscan:ignore[ index-overflow ] */"),
        (STORE, f"{IGNORE}\n// and will stay few\n{STORE}"),
        (STORE, f"out[row * cols + col] =\n  1.0f;  {IGNORE}"),
        (STORE, f"// kscan:\n// ignore[index-overflow] wrapped by a formatter\n{STORE}"),
        (KERNEL, f"{IGNORE}\n{KERNEL}"),
        (KERNEL, f"{IGNORE}\ntemplate <int N = 1>\n{KERNEL}"),
        (KERNEL, f"template <int N = 1>\n{IGNORE}\n{KERNEL}"),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_comment_silences_its_line_or_function(project, old, new, line_end):
    project.write("fill.cu", project.faulty().replace(old, new).replace("\n", line_end))
    report = project.report()
    assert (report["findings"], report["summary"]["suppressed"], unused(project)) == ([], 1, [])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (STORE, f"{STORE}  // kscan: ignore[grid-limit]"),
        (STORE, f'{STORE} printf("{IGNORE}");'),
        ("blockIdx.x;", f"blockIdx.x;  {IGNORE}"),
        ("int cols) {\n  int row", f"int cols) {{  {IGNORE}\n  int row"),
        ("#include", f"{IGNORE}\n#include"),
    ],
)
def test_a_comment_covers_nothing_else(project, old, new):
    project.write("fill.cu", project.faulty().replace(old, new))
    assert len(project.found()) == 1


def test_one_function_is_covered_and_not_the_next(project):
    project.write("fill.cu", project.faulty().replace(KERNEL, f"{IGNORE}\n{KERNEL}") + project.faulty("other"))
    assert [finding["function"] for finding in project.report()["findings"]] == ["other_kernel"]


def test_the_api_obeys_comments(project):
    project.write("fill.cu", project.faulty().replace(STORE, f"{STORE}  {IGNORE}"))
    assert list(kscan.scan(["fill.cu"])) == []


def test_a_comment_that_matches_nothing_is_reported_without_failing(project):
    project.write("fill.cu", project.sound().replace("1.0f;", f"1.0f;  {IGNORE}"))
    assert unused(project) == [(6, "`ignore[index-overflow]` matches no finding; remove it")]
    assert unused(project, "--select", "grid-limit") == []
    result = project.kscan()
    assert (result.exit_code, "unused-suppression" in result.stdout) == (0, True)


def test_a_hidden_finding_still_uses_its_comment(project):
    project.write("fill.cu", project.faulty().replace(STORE, f"{STORE}  {IGNORE}"))
    assert unused(project, "--gpu-memory", "1GB") == []


@pytest.mark.parametrize(
    ("comment", "advice"), [("ignore[index-overflw]", "did you mean `index-overflow`"), ("ignore", "name the rule")]
)
def test_a_mistyped_comment_says_what_is_wrong(project, comment, advice):
    project.write("fill.cu", project.faulty().replace(STORE, f"{STORE}  // kscan: {comment}"))
    ((_, reason),) = unused(project)
    assert advice in reason
    assert project.found() == [("fill.cu", 6)]


def test_a_stated_bound_counts_as_a_guard(project):
    project.write("fill.cu", project.faulty().replace("  if (cols", "  // kscan: assume(rows <= 1024)\n  if (cols"))
    assert project.found() == []
