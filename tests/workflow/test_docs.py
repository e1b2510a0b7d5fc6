"""The README and the manual say what the product does."""

import re
import shutil
from pathlib import Path

import pytest

from kscan.config import Config

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
README = PAGES[0].read_text()


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def test_the_rules_page_is_current(project):
    page = project.kscan("explain", "--all").stdout
    assert (ROOT / "docs/rules.md").read_text() == page, "run `kscan explain --all > docs/rules.md`"


def test_ci_runs_the_readmes_test_command():
    (command,) = (block for block in blocks(README, "sh") if "bin/pytest" in block)
    assert command in (ROOT / ".ci/run").read_text()


def test_the_bundled_example_has_one_sure_finding(project, monkeypatch):
    monkeypatch.chdir(ROOT)
    (finding,) = project.report("examples/scale.cu")["findings"]
    assert (finding["rule"], finding["confidence"], finding["line"]) == ("index-overflow", "high", 8)


def test_the_bundled_triton_example_gives_the_finding_that_the_readme_shows(project, monkeypatch):
    monkeypatch.chdir(ROOT)
    (shown,) = (block for block in blocks(README, "text") if "scale.py" in block)
    assert set(shown.splitlines()) <= set(project.kscan("examples/scale.py").stdout.splitlines())


def test_the_python_example_runs(project, capsys):
    (project.root / "examples").mkdir()
    shutil.copy(ROOT / "examples/scale.cu", "examples")
    exec(blocks(README, "python")[0])
    assert capsys.readouterr().out.startswith("examples/scale.cu 8 index-overflow")


def test_the_configuration_page_has_every_key_and_its_examples_load(project):
    page = (ROOT / "docs/configuration.md").read_text()
    assert [key for key in Config.__struct_encode_fields__ if f"| `{key}` |" not in page] == []
    entries = re.findall(r"^\| `(\w+)` \| `(.* = .*?)` \|", page, re.MULTILINE)
    project.write("csrc/include/empty.h", "")
    for text in (blocks(page, "toml")[0], "".join(f"[{table}]\n{entry}\n" for table, entry in entries)):
        project.write("kscan.toml", text)
        assert project.kscan().exit_code == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor and path.suffix == ".md":
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
