"""kscan as users install it. These tests need a package index."""

import json
import shutil
import sys

import pytest

pytestmark = pytest.mark.install


def install_and_scan(project, requirement):
    environment = project.root.parent / "environment"
    project.run(sys.executable, "-m", "venv", "--without-pip", environment, check=True)
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python"]
    project.run(*pip, "install", "--no-compile", requirement, check=True)
    project.write("fill.cu", project.faulty())
    scan = project.run(environment / "bin/kscan", "--no-cache", "--format", "json")
    assert scan.returncode == 1, scan.stderr
    assert [finding["line"] for finding in json.loads(scan.stdout)["findings"]] == [6]
    return environment


def test_a_wheel_built_from_the_source_archive(project, release):
    dist = project.root.parent / "dist"
    project.run(sys.executable, "-m", "build", "--no-isolation", "--outdir", dist, release, check=True)
    (wheel,) = dist.glob("*.whl")
    environment = install_and_scan(project, wheel)
    installed = {path.name for path in environment.glob("lib/*/site-packages/*")}
    assert {"kscan", "kscan_rules", "kscan_validate"} <= installed
    assert installed.isdisjoint({"torch", "clang"})
    confirm = project.run(environment / "bin/kscan", "confirm", "fill.cu")
    assert (confirm.returncode, "torch" in confirm.stderr, "Traceback" in confirm.stderr) == (2, True, False)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_an_install_from_git(project, release):
    install_and_scan(project, f"git+{release.as_uri()}")
