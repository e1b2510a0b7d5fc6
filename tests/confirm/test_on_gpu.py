"""Every faulty fixture is confirmed on a GPU, and the same input passes on its fixed twin."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from kscan.errors import KscanError
from kscan_validate.machine import visible_gpus

FIXTURES = Path(__file__).parents[2] / "fixtures"
FOLDERS = sorted(path.name for path in FIXTURES.iterdir() if path.is_dir())


@pytest.fixture(autouse=True)
def gpu():
    try:
        visible_gpus()
    except KscanError as error:
        pytest.skip(str(error))


def kscan(folder, *arguments):
    done = subprocess.run([sys.executable, "-m", "kscan", *arguments], cwd=folder, capture_output=True, text=True)
    assert done.returncode in (0, 1), done.stderr
    return done.stdout


def confirm(folder):
    return json.loads(kscan(folder, "confirm", "../bundle", "--format", "json"))["findings"]


def unexpected(findings, *outcomes):
    return [(f["path"], f["line"], f["verdict"], f["confirmation"]) for f in findings if f["verdict"] not in outcomes]


def swap_twins(folder):
    """Give each fixed function the name of the faulty one, and the reverse."""
    texts = {path: path.read_text() for path in folder.iterdir() if path.is_file()}
    fixed = {name for text in texts.values() for name in re.findall(r"\w+_fixed\w*", text)}
    swaps = {name: name.replace("_fixed", "") for name in fixed}
    swaps |= {faulty: name for name, faulty in swaps.items()}
    for path, text in texts.items():
        path.write_text(re.sub(r"\w+", lambda word: swaps.get(word[0], word[0]), text))


@pytest.mark.gpu
@pytest.mark.parametrize("name", FOLDERS)
def test_fixtures_fail_and_their_twins_pass(name, tmp_path):
    folder = Path(shutil.copytree(FIXTURES / name, tmp_path / name))
    kscan(folder, "repro", ".", "-o", "../bundle", *([] if shutil.which("hipcc") else ["--ignore", "hip-minmax"]))
    faulty = confirm(folder)
    assert unexpected(faulty, "confirmed", "confirmed-in-kernel", "latent", "needs-rocm") == []
    swap_twins(folder)
    kscan(folder, "repro", "--rebuild", "-o", "../bundle")
    fixed = confirm(folder)
    assert {finding["id"] for finding in fixed} == {finding["id"] for finding in faulty}
    assert unexpected(fixed, "not-reproduced") == []
