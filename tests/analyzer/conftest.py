import textwrap

import pytest

import kscan


@pytest.fixture
def scan_files(tmp_path, monkeypatch):
    """Scan a project made of the given files, and return its findings."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KSCAN_DEBUG", "1")

    def scan(files, min_confidence="medium", **options):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(textwrap.dedent(text))
        result = kscan.scan(".", min_confidence=min_confidence, options=kscan.Options(cache=False, **options))
        assert not result.summary.skipped
        assert not result.summary.not_analyzed
        return result.findings

    return scan


@pytest.fixture
def example(scan_files):
    def of(code, line=None):
        [finding] = [f for f in scan_files({"k.cu": code}) if line in (None, f.line)]
        return finding.witness

    return of
