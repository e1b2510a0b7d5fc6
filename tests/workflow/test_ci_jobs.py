"""Run the shell steps of the GitHub action and the GitLab jobs against a scratch repository."""

import importlib.util
import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
GITLAB = yaml.safe_load((ROOT / "examples/ci/gitlab.yml").read_text())
AS_ON_MACOS = "enable -n mapfile readarray\n"  # its bash is 3.2

# hip-minmax is confirmed on the host, so the GPU job can run here from end to end.
CLAMP = """\
#include <hip/hip_runtime.h>

__global__ void touch(float* out) { out[blockIdx.x] = 1.0f; }

void launch(float* out, int64_t count) {
  int64_t blocks = min(count, (int64_t)128);
  touch<<<blocks, 1>>>(out);
}
"""
needs_hipcc = pytest.mark.skipif(
    not (shutil.which("hipcc") and importlib.util.find_spec("torch")), reason="needs hipcc and torch"
)


@pytest.fixture
def pull_request(project):
    project.write("old.cu", project.faulty("old"))
    project.git("update-ref", "refs/remotes/origin/main", project.commit())
    return project


@pytest.fixture(scope="module")
def runner_temp(tmp_path_factory):
    return tmp_path_factory.mktemp("runner")


@pytest.fixture
def action(pull_request, release, runner_temp):
    """Returns the status, the log, the step's outputs and its summary."""

    def run(**given):
        inputs = {name: spec["default"] for name, spec in ACTION["inputs"].items()}
        inputs |= {"diff": "origin/main", "python": sys.executable, **given}
        files = {name: pull_request.write(f"../{name}", "") for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
        shared = {**os.environ, **files, "RUNNER_TEMP": runner_temp, "GITHUB_ACTION_PATH": release}
        for step in (step for step in ACTION["runs"]["steps"] if "run" in step):
            own = {key: inputs[re.fullmatch(r"\$\{\{ inputs\.(\S+) }}", text)[1]] for key, text in step["env"].items()}
            done = pull_request.run("bash", "-eo", "pipefail", "-c", AS_ON_MACOS + step["run"], env=shared | own)
            if done.returncode:
                break
        return done.returncode, done.stdout + done.stderr, *(path.read_text() for path in files.values())

    return run


@pytest.mark.install
def test_the_scan_job_annotates_only_what_is_new(pull_request, action):
    status, _, outputs, _ = action()
    assert (status, outputs) == (0, "findings=0\n")

    pull_request.write("my src/new.cu", pull_request.faulty())
    pull_request.commit()
    status, log, outputs, summary = action(**{"paths": "my src\nold.cu\n", "sarif-file": "../out.sarif"})
    assert (status, outputs) == (0, "findings=1\n")
    assert re.findall(r"^::warning file=(.*?),line=(\d+)", log, re.MULTILINE) == [("my src/new.cu", "6")]
    assert summary.count("## kscan") == 1
    assert "my src/new.cu:6" in summary
    assert len(json.loads(pull_request.read("../out.sarif"))["runs"][0]["results"]) == 1

    assert action(**{"fail-on-findings": "true"})[0] == 1
    assert action(diff="")[2] == "findings=2\n"
    assert action(args="--ignore  index-overflow")[2] == "findings=0\n"
    assert action(diff="origin/absent")[0] == 2


@pytest.mark.install
@needs_hipcc
def test_the_confirm_job_turns_a_finding_into_an_error(pull_request, action, runner_temp):
    pull_request.write("csrc/clamp.hip", CLAMP)
    pull_request.commit()
    status, log, _, _ = action(command="repro")
    assert status == 0, log
    # An artifact loses its files' modes, and the GPU job has no checkout.
    for path in (runner_temp / "kscan-bundle").rglob("*"):
        path.chmod(0o755 if path.is_dir() else 0o644)
    for folder in ("csrc", ".git"):
        shutil.rmtree(pull_request.root / folder)
    status, log, _, summary = action(command="confirm")
    assert (status, "::error file=csrc/clamp.hip,line=6" in log) == (1, True), log
    assert "confirmed-in-kernel" in summary


def gitlab_job(project, name, merge_request=True, **given):
    """kscan is installed already, so the lines that install things are left out."""
    lines = [line for line in GITLAB[name]["before_script"] + GITLAB[name]["script"] if " install " not in line]
    variables = {"CI_MERGE_REQUEST_DIFF_BASE_SHA": project.git("rev-parse", "origin/main")} if merge_request else {}
    return project.run("bash", "-eo", "pipefail", "-c", "\n".join(lines), env=os.environ | variables | given)


def test_the_gitlab_jobs_pass_when_nothing_is_new(pull_request):
    statuses = [gitlab_job(pull_request, name).returncode for name in ("kscan-scan", "kscan-repro", "kscan-confirm")]
    assert statuses == [0, 0, 0]
    assert json.loads(pull_request.read("kscan-findings.json")) == []


def test_gitlab_gets_reports_of_both_branches_that_differ_in_what_is_new(pull_request):
    def issues(merge_request):
        assert gitlab_job(pull_request, "kscan-scan", merge_request).returncode == 0
        report = json.loads(pull_request.read(GITLAB["kscan-scan"]["artifacts"]["reports"]["codequality"]))
        return {(issue["location"]["path"], issue["fingerprint"]) for issue in report}

    assert {"if": "$CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH"} in GITLAB["kscan-scan"]["rules"]
    on_target = issues(merge_request=False)
    pull_request.write("new.cu", pull_request.faulty())
    pull_request.commit()
    assert [path for path, _ in issues(merge_request=True) ^ on_target] == ["new.cu"]


@needs_hipcc
def test_the_gitlab_jobs_confirm_a_new_finding(pull_request):
    pull_request.write("clamp.hip", CLAMP)
    pull_request.commit()
    jobs = [gitlab_job(pull_request, name) for name in ("kscan-scan", "kscan-repro", "kscan-confirm")]
    assert [job.returncode for job in jobs] == [0, 0, 1], [job.stderr for job in jobs]
    issues = json.loads(pull_request.read("kscan-verdicts.json"))
    assert ("hip-minmax", "critical") in [(issue["check_name"], issue["severity"]) for issue in issues]


TEST_COMMAND = """pytest -k 'a or b' && echo "$HOME" `id`"""


def stand_in(path):
    """A kscan that prints its arguments, since a test command needs a GPU."""
    path.parent.mkdir(parents=True)
    path.write_text('#!/bin/sh\nprintf "<%s>" "$@" >&2')
    path.chmod(0o755)


def test_the_action_hands_the_test_command_over_as_it_is(pull_request, tmp_path):
    stand_in(tmp_path / "kscan/bin/kscan")
    (step,) = (step for step in ACTION["runs"]["steps"] if step.get("id") == "kscan")
    given = {"RUNNER_TEMP": tmp_path, "COMMAND": "confirm", "RUN": TEST_COMMAND, "PATHS": "csrc", "DIFF": "origin/main"}
    done = pull_request.run("bash", "-eo", "pipefail", "-c", step["run"], env=os.environ | given)
    assert f"<--run><{TEST_COMMAND}><-o><{tmp_path}/kscan-bundle><--diff><origin/main><--><csrc>" in done.stderr


def test_with_a_test_command_gitlab_builds_no_repro_and_runs_it_in_the_gpu_job(pull_request, tmp_path):
    stand_in(tmp_path / "bin/kscan")
    pull_request.write("kscan-findings.json", '[{"check_name": "index-overflow"}]')
    given = {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "KSCAN_TEST_COMMAND": TEST_COMMAND}
    assert gitlab_job(pull_request, "kscan-repro", **given).stderr == ""
    assert f"<.><--run><{TEST_COMMAND}><-o><kscan-bundle>" in gitlab_job(pull_request, "kscan-confirm", **given).stderr


@pytest.mark.parametrize(
    ("schema", "file"), [("github-actions", "action.yml"), ("gitlab-ci", "examples/ci/gitlab.yml")]
)
def test_the_files_agree_with_their_schemas(project, schema, file):
    done = project.run("check-jsonschema", "--builtin-schema", f"vendor.{schema}", ROOT / file)
    assert done.returncode == 0, done.stdout


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_accepts_the_workflow(project):
    # As a local action, its inputs and outputs are checked too.
    shutil.copy(ROOT / "action.yml", project.root)
    workflow = (ROOT / "examples/ci/github.yml").read_text().replace("uses: your-org/kscan@main", "uses: ./")
    project.write(".github/workflows/kscan.yml", workflow)
    project.write(".github/actionlint.yaml", "self-hosted-runner:\n  labels: [gpu]\n")
    done = project.run("actionlint")
    assert done.returncode == 0, done.stdout + done.stderr
