"""Seeded damage to the fixtures never breaks a scan, nor misplaces a finding."""

import random
from pathlib import Path

import pytest

from kscan.source import SourceText, decode
from tests.fuzz.front_end import run_front_end
from tests.fuzz.mutate import mutate

FIXTURES = Path(__file__).parents[2] / "fixtures"
FILES = sorted(str(path.relative_to(FIXTURES)) for path in FIXTURES.glob("*/*"))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", FILES)
def test_a_damaged_fixture(project, name, seed):
    project.copy_fixtures(Path(name).parent)
    data, chance = (FIXTURES / name).read_bytes(), random.Random(f"{name} {seed}")
    for _ in range(4 * 2**seed):
        data = mutate(data, chance)
    project.write(name, data)
    result, text = project.scan(name), SourceText(decode(data))
    assert result.summary.files == 1
    for finding in result:
        assert 0 <= text.offset(finding.line, finding.column) < text.offset(finding.end_line, finding.end_column)
        assert finding.end_column <= len(text.line(finding.end_line)) + 1


def test_the_fuzzers_target_reaches_the_lowering(project):
    assert [function.name for function in run_front_end(project.faulty.encode())] == ["fill_kernel", "fill"]
