import textwrap

import pytest

import kscan


@pytest.fixture
def scan(tmp_path, monkeypatch):
    """Write files, and scan the project that they are part of."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KSCAN_DEBUG", "1")

    def write_and_scan(files, paths=".", min_confidence="medium", **options):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(text if isinstance(text, bytes) else textwrap.dedent(text).encode())
        settings = kscan.Options(**{"cache": False, "jobs": 1, "root": tmp_path, **options})
        return kscan.scan(paths, min_confidence=min_confidence, options=settings)

    return write_and_scan
