"""Draw findings at random, and keep the judgements that give kscan's precision."""

from __future__ import annotations

import random
from pathlib import Path

import msgspec
from click import ClickException

from .scanner import Alarm

FORMAT_VERSION = 1


class Label(msgspec.Struct, kw_only=True):
    """One finding, without its message, which would quote the tree's code."""

    tree: str
    path: str
    line: int
    column: int
    rule: str
    # An input that the host accepts, and that fits on a GPU, makes it go wrong. For a safe site, none does.
    true: bool | None = None
    example_valid: bool | None = None  # the printed example is such an input, with its tied sizes consistent
    reason: str = ""


class Sample(msgspec.Struct, kw_only=True):
    version: int = FORMAT_VERSION
    confidence: str
    seed: int
    population: int
    labelled_by: str = ""  # such as "model"
    labels: list[Label]

    def write(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n")


class _Versioned(msgspec.Struct):
    version: int


def read_sample(path: Path) -> Sample:
    data = path.read_bytes()
    try:
        version = msgspec.json.decode(data, type=_Versioned).version
        if version > FORMAT_VERSION:
            raise ClickException(f"{path} has format version {version}; the newest known is {FORMAT_VERSION}")
        return msgspec.json.decode(data, type=Sample)
    except msgspec.DecodeError as error:
        raise ClickException(f"{path}: {error}") from error


def draw(findings: dict[str, list[Alarm]], confidence: str, size: int, seed: int) -> Sample:
    """The same seed and findings give the same sample, in whatever order they were reported."""
    population = sorted(
        (tree, alarm.path, alarm.line, alarm.column, alarm.rule)
        for tree, alarms in findings.items()
        for alarm in alarms
        if alarm.confidence == confidence
    )
    drawn = sorted(random.Random(seed).sample(population, min(size, len(population))))
    labels = [
        Label(tree=tree, path=path, line=line, column=column, rule=rule) for tree, path, line, column, rule in drawn
    ]
    return Sample(confidence=confidence, seed=seed, population=len(population), labels=labels)


def wilson_interval(true: int, total: int) -> tuple[float, float]:
    """The 95% interval of a share."""
    z = 1.96
    middle = true + z**2 / 2
    spread = z * (true * (total - true) / total + z**2 / 4) ** 0.5
    return (middle - spread) / (total + z**2), (middle + spread) / (total + z**2)
