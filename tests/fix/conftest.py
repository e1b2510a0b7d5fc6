import textwrap

import pytest

import kscan
from kscan.workflow import edits


class Fixed:
    """A project with the edits of its findings applied, as a tool that reads the JSON would apply them."""

    def __init__(self, folder, files, **options):
        self.folder, self.options = folder, kscan.Options(cache=False, **options)
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(textwrap.dedent(text).lstrip("\n"))
        self.before = self.scan()
        assert self.before.findings
        for name, listed in edits.compatible(self.before.findings)[1].items():
            (folder / name).write_bytes(edits.apply((folder / name).read_bytes(), listed))

    def scan(self):
        return kscan.scan(".", options=self.options)

    def __getitem__(self, name):
        return (self.folder / name).read_text()

    @property
    def withheld(self):
        assert not any(finding.fix and finding.withheld for finding in self.before)
        return "\n".join(finding.withheld for finding in self.before)


@pytest.fixture
def fixed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KSCAN_DEBUG", "1")
    return lambda files, **options: Fixed(tmp_path, files, **options)
