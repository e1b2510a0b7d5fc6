"""The real pre-commit and the real lintrunner."""

import json
import re
from pathlib import Path

import pytest
import yaml

from kscan.project.root import SOURCE_SUFFIXES

ROOT = Path(__file__).parents[2]


def test_the_hooks_run_for_every_kind_of_source():
    for hook in yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text()):
        assert [suffix for suffix in SOURCE_SUFFIXES if not re.search(hook["files"], f"a{suffix}")] == []


@pytest.fixture
def legacy(project, monkeypatch):
    monkeypatch.setenv("PRE_COMMIT_HOME", str(project.root.parent / "pre-commit"))
    project.write("old.cu", project.faulty("old"))
    project.commit()
    return project


@pytest.mark.install
def test_try_repo_blocks_a_new_fault_in_a_hip_file(legacy, release):
    legacy.write("new.hip", legacy.faulty())
    legacy.write("old.cu", "// touched\n" + legacy.faulty("old"))
    legacy.git("add", "--all")
    done = legacy.run("pre-commit", "try-repo", release, "kscan")
    assert (done.returncode, "new.hip:6:9" in done.stdout, "old.cu" in done.stdout) == (1, True, False), done.stdout


@pytest.mark.install
def test_a_day_with_the_hook_installed(legacy, release):
    config = {"repos": [{"repo": str(release), "rev": legacy.git("-C", release, "rev-parse", "HEAD")}]}
    config["repos"][0]["hooks"] = [{"id": "kscan"}, {"id": "kscan-fix", "stages": ["manual"]}]
    legacy.write(".pre-commit-config.yaml", yaml.safe_dump(config))
    legacy.run("pre-commit", "install", check=True)
    legacy.write("old.cu", "// touched\n" + legacy.faulty("old"))
    base = legacy.commit()

    legacy.write("old.cu", legacy.read("old.cu") + legacy.faulty("fresh"))
    blocked = legacy.run("git", "commit", "--all", "--message", "Overflow")
    assert (blocked.returncode, "old.cu:20:9" in blocked.stderr) == (1, True), blocked.stderr

    legacy.git("commit", "--all", "--no-verify", "--message", "Overflow")
    assert legacy.run("pre-commit", "run", "--from-ref", base, "--to-ref", "HEAD").returncode == 1
    legacy.git("reset", "--soft", base)

    legacy.run("pre-commit", "run", "--hook-stage", "manual", "kscan-fix")
    assert legacy.commit() != base
    assert legacy.found() == [("old.cu", 7)]


def test_the_fix_that_is_suggested_for_a_range_of_commits_cures_it(legacy, monkeypatch):
    base = legacy.git("rev-parse", "HEAD")
    legacy.write("new.cu", legacy.faulty())
    legacy.commit()
    with monkeypatch.context() as hook:
        hook.setenv("PRE_COMMIT_FROM_REF", base)
        (hint,) = re.findall(r"fixed with `kscan (.*)`", legacy.kscan("--staged").stdout)
    legacy.kscan(*hint.split())
    assert legacy.found() == [("old.cu", 6)]


def test_lintrunner_reports_and_applies(project):
    project.write(".lintrunner.toml", (ROOT / "examples/ci/lintrunner.toml").read_text())
    project.write("src/two é.cu", project.faulty("a") + project.faulty("b"))
    project.write("src/good.cu", project.sound())
    project.commit()
    lint = ["lintrunner", "--data-path", project.root.parent / "lintrunner", "--all-files"]
    messages = [json.loads(line) for line in project.run(*lint, "--output", "json").stdout.splitlines()]
    assert sorted(m["line"] for m in messages if m["name"] == "index-overflow") == [6, 19]
    project.run(*lint, "--apply-patches")
    assert project.run(*lint).returncode == 0
    assert project.found() == []
