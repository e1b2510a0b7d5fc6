"""Scratch git repositories, and kscan run in them as a user would run it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from kscan.cli import main

ROOT = Path(__file__).parents[2]

FAULTY = """\
#include <cstdint>

__global__ void NAME_kernel(float* out, int cols) {
  int row = blockIdx.x;
  for (int col = threadIdx.x; col < cols; col += blockDim.x) {
    out[row * cols + col] = 1.0f;
  }
}

void NAME(float* out, int rows, int cols) {
  if (cols > 65536 || rows > 1000000) return;
  NAME_kernel<<<rows, 256>>>(out, cols);
}
"""


class Project:
    def __init__(self, root):
        self.root = root

    def write(self, name, content):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def edit(self, name, old, new):
        assert old in self.read(name)
        self.write(name, self.read(name).replace(old, new))

    def faulty(self, name="fill"):
        """Source with one high-confidence index-overflow, at 6:9."""
        return FAULTY.replace("NAME", name)

    def sound(self, name="fill"):
        return self.faulty(name).replace("row * cols", "int64_t(row) * cols")

    def run(self, *command, **options):
        return subprocess.run(command, cwd=self.root, capture_output=True, text=True, timeout=600, **options)

    def git(self, *arguments):
        return self.run("git", *arguments, check=True).stdout.strip()

    def commit(self):
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", "Change")
        return self.git("rev-parse", "HEAD")

    def kscan(self, *arguments):
        return CliRunner().invoke(main, arguments, catch_exceptions=False)

    def report(self, *arguments):
        result = self.kscan("--format", "json", *arguments)
        assert result.exit_code in (0, 1), result.stderr
        return json.loads(result.stdout)

    def found(self, *arguments):
        return sorted((finding["path"], finding["line"]) for finding in self.report(*arguments)["findings"])

    def refusal(self, *arguments):
        result = self.kscan(*arguments)
        assert (result.exit_code, result.stdout) == (2, "")
        assert "Traceback" not in result.stderr
        return result.stderr


@pytest.fixture(scope="package", autouse=True)
def clean_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("GIT_", "GITHUB_", "PRE_COMMIT")) or name in ("NO_COLOR", "FORCE_COLOR"):
                patch.delenv(name)
        config = tmp_path_factory.mktemp("git") / "config"
        config.write_text("[user]\nname = test\nemail = test@example.com\n[init]\ndefaultBranch = main\n")
        patch.setenv("GIT_CONFIG_GLOBAL", str(config))
        patch.setenv("KSCAN_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
        yield


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path / "project")
    project.root.mkdir()
    project.git("init", "--quiet")
    monkeypatch.chdir(project.root)
    return project


@pytest.fixture(scope="package")
def release(tmp_path_factory, clean_environment):
    """A git repository of kscan as it now is on disk."""
    release = Project(tmp_path_factory.mktemp("release"))
    for name in ("analyzer", "rules", "validate"):
        shutil.copytree(ROOT / name, release.root / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore", ".pre-commit-hooks.yaml", "action.yml"):
        shutil.copy(ROOT / name, release.root)
    release.git("init", "--quiet")
    release.commit()
    return release.root
