"""The fixtures are real code: each one builds with its own compiler, where that is installed."""

import os
import re
import shutil
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures"
UNITS = sorted(path for path in FIXTURES.glob("*/*") if path.suffix != ".h")
CLANG = next(filter(shutil.which, ["clang", *(f"clang-{version}" for version in range(30, 13, -1))]), "clang")


def compiler_for(unit, text):
    if unit.suffix == ".cl":
        return [CLANG, "-cl-std=CL1.2", "-Xclang", "-finclude-default-header", "-fsyntax-only"]
    if "<hip/" in text:
        return ["hipcc", "-xhip", "--offload-arch=gfx90a", "-std=c++17", "-c"]
    if unit.suffix == ".cu":
        # Both of nvcc's front ends run. Optimising the host code would only add time.
        return ["nvcc", "-std=c++20", "--cuda"]
    return ["g++", "-std=c++20", "-fsyntax-only"]


@pytest.mark.parametrize("unit", UNITS, ids=lambda unit: str(unit.relative_to(FIXTURES)))
def test_fixture_compiles(unit, tmp_path):
    text = unit.read_text()
    command = compiler_for(unit, text) + " ".join(re.findall(r"// compile with: (.*)", text)).split()
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    if "<ATen/" in text:
        torch = find_spec("torch") or pytest.skip("torch's headers are not installed")
        command += ["-isystem", str(Path(torch.origin).parent / "include")]
    environment = {**os.environ, "HIP_PLATFORM": "amd"}
    done = subprocess.run([*command, str(unit)], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
