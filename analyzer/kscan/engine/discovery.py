"""From the paths that the user gave to the files to analyse, by project."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from kscan.errors import KscanError
from kscan.models import Models
from kscan.options import Options
from kscan.project.listing import matcher
from kscan.project.root import GPU_SUFFIXES, SOURCE_SUFFIXES, UNIT_SUFFIXES, find_root
from kscan.project.tree import Project


@dataclass
class Request:
    """What was named inside one project."""

    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)


def by_root(paths: Iterable[str | os.PathLike[str]], options: Options) -> dict[Path, Request]:
    requests: defaultdict[Path, Request] = defaultdict(Request)
    for given in paths:
        path = Path(os.path.realpath(given))
        if path.is_dir():
            requests[options.root or find_root(path)].folders.append(os.path.join(path, ""))
        elif not os.path.lexists(given) and not options.overlay.get(path):
            raise KscanError(f"{os.fspath(given)} does not exist")
        elif not path.name.endswith(SOURCE_SUFFIXES):
            raise KscanError(f"{os.fspath(given)} is not a source file: kscan reads {', '.join(SOURCE_SUFFIXES)}")
        else:
            requests[options.root or find_root(path.parent)].files.append(str(path))
    return dict(requests)


def with_gpu_code(project: Project, models: Models, paths: Iterable[str]) -> set[str]:
    ranks = {path: rank for rank, path in enumerate(paths)}
    found = {
        path
        for path in ranks
        if path.endswith(GPU_SUFFIXES)
        or (path.endswith(UNIT_SUFFIXES) and os.path.dirname(path) in project.gpu_folders)
    }
    # Without a kernel in the tree, what looks like a launch is a call out of a table.
    has_triton = any("kernels" in summary.holds for summary in project.files.values())
    found.update(path for path in ranks if (holds := project.files[path].holds) and (has_triton or "others" in holds))
    others = {path: rank for path, rank in ranks.items() if path not in found}
    for word in models.tables.names["gpu_words"] if others else ():
        found.update(project.words.holders_among(word, others))
    return found


def targets(project: Project, models: Models, request: Request) -> list[str]:
    excluded = matcher(project.options.exclude)
    folders = tuple(request.folders)
    found = with_gpu_code(project, models, (path for path in project.files if path.startswith(folders)))
    found -= project.not_checked_out
    found.update(path for path in request.files if path in project.files)
    return sorted(path for path in found if not excluded(project.relative(path)))
