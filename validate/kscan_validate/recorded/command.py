"""Run the user's command with the recorder in it, and gather what its processes noted."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from kscan.errors import KscanError
from kscan_validate.operator.cases import Case
from kscan_validate.recorded.recording import REQUEST, VARIABLE, Note, Recording, Request, is_plain
from kscan_validate.recorded.ties import with_ties

_STARTUP = Path(__file__).parent / "startup"
_MOST_CALLS = 64  # of one function, over all the command's processes


def record(command: str, request: Request, seconds: float) -> Recording:
    """The calls that were made count, however the command ends."""
    with tempfile.TemporaryDirectory(prefix="kscan-recording-") as name:
        folder = Path(name)
        (folder / REQUEST).write_bytes(msgspec.json.encode(request))
        failure = _run(command, folder, seconds)
        notes = list(_notes(folder))
        error = next((path.read_text("utf-8") for path in folder.glob("*.error")), "")
    if error and not notes:
        raise KscanError(f"{error}: install kscan in the environment that runs the tests")
    calls: dict[str, dict[Case, None]] = defaultdict(dict)
    for note in notes:
        if note.case and is_plain(note.case) and len(calls[note.function]) < _MOST_CALLS:
            calls[note.function][note.case] = None
    return Recording(
        command=command,
        failure=failure,
        roots=tuple(dict.fromkeys(note.root for note in notes if note.root)),
        cases=tuple(case for cases in calls.values() for case in with_ties(list(_sorted_only_if_always(list(cases))))),
        problems={note.function: note.problem for note in notes if note.problem},
    )


def _run(command: str, folder: Path, seconds: float) -> str:
    """How it failed, or nothing. Its output goes to standard error, since standard output is the report's."""
    search_path = os.pathsep.join(filter(None, [str(_STARTUP), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {VARIABLE: str(folder), "PYTHONPATH": search_path}
    sys.stderr.flush()
    with subprocess.Popen(
        command, shell=True, env=environment, stdin=subprocess.DEVNULL, stdout=2, start_new_session=True
    ) as process:
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            return f"was stopped after {seconds:g} s"
        finally:  # whatever is left would hold on to the GPU
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    if status < 0:
        return f"was killed by {signal.Signals(-status).name}"
    return f"exited with status {status}" if status else ""


def _notes(folder: Path) -> Iterator[Note]:
    for path in sorted(folder.glob("*.jsonl")):
        # A process that was killed may have left half a line.
        yield from msgspec.json.Decoder(Note).decode_lines(path.read_bytes().rpartition(b"\n")[0])


def _sorted_only_if_always(cases: Sequence[Case]) -> Iterator[Case]:
    """A few indices are often in order by chance."""
    inputs = [item for case in cases for item in case.inputs]
    long_enough = {item.name for item in inputs if item.is_sorted and item.shape[-1] > 2}
    names = long_enough - {item.name for item in inputs if not item.is_sorted and not item.is_real and all(item.shape)}
    for case in cases:
        yield replace(case, inputs=tuple(replace(x, is_sorted=x.is_sorted and x.name in names) for x in case.inputs))
