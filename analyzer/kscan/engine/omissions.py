"""Name what a scan could not read, so that its silence is not taken for safety."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from kscan import limits
from kscan.engine.discovery import Request
from kscan.findings import Problem
from kscan.project.listing import matcher, source_files
from kscan.project.tree import Project

# By suffix: the form, and a word that shows a kernel in it.
_OTHER_FORMS = {
    ".metal": ("Metal", b"kernel"),
    ".wgsl": ("WGSL", b"@compute"),
    ".comp": ("GLSL", b"main"),
    ".hlsl": ("HLSL", b"numthreads"),
    ".mu": ("MUSA", b"__global__"),
    ".muh": ("MUSA", b"__global__"),
    ".cuf": ("CUDA Fortran", b"attributes"),
    ".jl": ("Julia", b"threadIdx"),
    ".ptx": ("PTX", b".entry"),
    **dict.fromkeys((".in", ".j2", ".jinja", ".tmpl"), ("templates for a code generator", b"__global__")),
}


def _unreadable_headers(project: Project, targets: list[str]) -> Iterator[Problem]:
    """Each with the first of the files that needs it. One that is itself scanned is reported as skipped."""
    unreadable = {path for path, digest in project.files.items() if digest.problem}.difference(targets)
    for path in targets if unreadable and not unreadable.isdisjoint(project.reach(targets)) else ():
        for header in sorted(unreadable.intersection(project.closure(path))):
            unreadable.remove(header)
            yield Problem(path=header, reason=f"{project.relative(path)} needs it, but {project.files[header].problem}")


def _holds(path: str, word: bytes) -> bool:
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return word in file.read(limits.FILE_BYTES)
    return False


def _other_forms(project: Project, request: Request) -> Iterator[Problem]:
    excluded, found = matcher(project.options.exclude), defaultdict(list)
    for path in sorted(source_files(project.root, tuple(_OTHER_FORMS))[0]) if request.folders else ():
        form, word = _OTHER_FORMS["." + path.rpartition(".")[2]]
        if path.startswith(tuple(request.folders)) and not excluded(project.relative(path)) and _holds(path, word):
            found[form].append(path)
    for form, (first, *others) in found.items():
        more = f", here and in {len(others):,} more" if others else ""
        yield Problem(path=first, reason=f"kscan does not read kernels in {form}{more}")


def omissions(project: Project, request: Request, targets: list[str]) -> list[Problem]:
    found = [*_unreadable_headers(project, targets), *_other_forms(project, request)]
    if not targets and request.folders:
        found.append(
            Problem(
                path=request.folders[0],
                reason="no file in it was analyzed: none holds GPU code that kscan reads, or all that do are excluded",
            )
        )
    return found
