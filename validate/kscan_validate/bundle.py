"""A bundle: the folder that `kscan repro` writes and `kscan confirm` runs, maybe on another machine.

BUNDLE/manifest.json        the findings, and each one's route and plan
BUNDLE/NAME/                one repro's script, sources and libraries
BUNDLE/NAME/verdict.json    written as soon as it is known, so that an interrupted run resumes
"""

from __future__ import annotations

import hashlib
import os
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from kscan.errors import KscanError
from kscan.findings import Finding, Summary
from kscan.trace import Trace
from kscan.verdict import Verdict

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
VERDICT = "verdict.json"


class Repro(Struct, frozen=True, kw_only=True):
    name: Annotated[str, Meta(pattern=r"\A\w+\Z")]  # its folder in the bundle
    finding: Finding
    trace: Trace | None = None
    route: str = ""
    plan: dict[str, Any] = {}  # whatever the route needs in order to run it
    needs_gpu: bool = True
    memory: int = 0  # bytes to set aside for it where workers share a GPU
    shares_with: str = ""  # repros that agree in this share their runs, so one would only wait for another
    problem: str = ""  # why no repro could be made; the verdict is then inconclusive
    help: str = ""
    is_deferred: bool = False  # its only problem is that it has not been built yet


class Manifest(Struct, frozen=True, kw_only=True):
    version: int = FORMAT_VERSION
    kscan: str
    summary: Summary = Summary()
    repros: tuple[Repro, ...] = ()


class _SavedVerdict(Struct):
    repro: str  # a digest of its plan
    verdict: Verdict
    is_strict: bool = False  # the first release acquitted without the finding's own entry and example


class _Versioned(Struct):
    version: int


def is_bundle(path: Path) -> bool:
    manifest = path / MANIFEST
    return manifest.is_file() and b'"kscan"' in manifest.read_bytes()[:200]


def read_manifest(bundle: Path) -> Manifest:
    path = bundle / MANIFEST
    try:
        data = path.read_bytes()
        version = msgspec.json.decode(data, type=_Versioned).version
        if version > FORMAT_VERSION:
            raise KscanError(f"{path} has format version {version}, and this kscan reads {FORMAT_VERSION}: upgrade it")
        return msgspec.json.decode(data, type=Manifest)
    except (OSError, msgspec.MsgspecError) as error:
        raise KscanError(f"cannot read {path}: {error}") from error


def write_manifest(bundle: Path, manifest: Manifest) -> None:
    write_json(bundle / MANIFEST, manifest)


def read_verdict(bundle: Path, repro: Repro) -> Verdict | None:
    """The verdict of an earlier run of this very repro. An inconclusive one is worth another try."""
    try:
        saved = msgspec.json.decode((bundle / repro.name / VERDICT).read_bytes(), type=_SavedVerdict)
    except (FileNotFoundError, msgspec.MsgspecError):
        return None
    outcome = saved.verdict.outcome
    is_open = outcome == "inconclusive" or (outcome == "not-reproduced" and not saved.is_strict)
    return saved.verdict if saved.repro == _digest(repro) and not is_open else None


def write_verdict(bundle: Path, repro: Repro, verdict: Verdict) -> None:
    write_json(bundle / repro.name / VERDICT, _SavedVerdict(_digest(repro), verdict, is_strict=True))


def _digest(repro: Repro) -> str:
    return hashlib.sha256(msgspec.json.encode((repro.route, repro.plan), order="sorted")).hexdigest()


def write_json(path: Path, value: object) -> None:
    """Write in one step, so that a run that is killed leaves no half of a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{os.getpid()}")
    partial.write_bytes(msgspec.json.format(msgspec.json.encode(value)) + b"\n")
    partial.replace(path)
