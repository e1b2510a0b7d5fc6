"""kscan reports exactly what the fixtures' `# expect:` markers say, however they are saved or damaged."""

import random
import re
from pathlib import Path

import pytest

FIXTURES = sorted((Path(__file__).parent / "fixtures").glob("*.py"))
each_fixture = pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: path.name)


def markers(fixture):
    lines = enumerate(fixture.read_text().splitlines(), 1)
    return [(number, *found.split()) for number, line in lines for found in re.findall(r"# expect: (.*)", line)]


def places(result):
    return sorted((finding.line, finding.rule, finding.confidence) for finding in result)


@each_fixture
def test_findings_match_the_markers(fixture, scan):
    result = scan({"a.py": fixture.read_text()})
    assert places(result) == markers(fixture)
    assert result.summary.kernels > 0
    assert (result.summary.skipped, result.summary.not_analyzed) == ((), ())


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("near misses", "n\xe9ar misses").encode("latin-1"),
        lambda text: text.replace("    ", "\t").encode(),
    ],
    ids=["windows", "old-mac", "latin-1", "tabs"],
)
def test_a_file_as_people_save_it_gives_the_same_findings(saved, scan):
    text = (FIXTURES[0].parent / "rows.py").read_text()
    clean, other = scan({"a.py": text}), scan({"a.py": saved(text)})
    assert [(f.id, f.line, f.message) for f in other] == [(f.id, f.line, f.message) for f in clean]


@each_fixture
def test_swapped_words_never_break_a_scan(fixture, scan):
    text, chance = fixture.read_text(), random.Random(fixture.name)
    words = list(re.finditer(r"(?<=[ (\[])[a-zA-Z_\d]\w*(?=[,)\]])", text))
    for _ in range(4):
        damaged = text
        for word in sorted(chance.sample(words, 10), key=lambda word: -word.start()):
            other = chance.choice(["None", "()", "-1", "'x'", "0.5", "{}", chance.choice(words)[0]])
            if not re.match(r"\s*def ", text[text.rfind("\n", 0, word.start()) :]):
                damaged = damaged[: word.start()] + other + damaged[word.end() :]
        result = scan({"a.py": damaged}, min_confidence="low")
        assert all(1 <= finding.line <= text.count("\n") for finding in result)
        assert all("cannot parse" in problem.reason for problem in result.summary.skipped)
