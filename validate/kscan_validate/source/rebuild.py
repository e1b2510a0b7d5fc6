"""After a fix: build a bundle's untouched libraries again, and keep its inputs and its references."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec.structs import replace

from kscan.errors import KscanError
from kscan_validate.bundle import Manifest, Repro, read_manifest, write_manifest
from kscan_validate.planning import Progress
from kscan_validate.route import Workspace
from kscan_validate.source import ROUTE
from kscan_validate.source.plan import Unbuildable
from kscan_validate.source.prepare import Preparer
from kscan_validate.source.toolchain import CompileError


def rebuild_bundle(workspace: Workspace, root: Path | None = None, progress: Progress | None = None) -> Manifest:
    """`root` is the project's checkout, if it is not the one that the bundle was made from."""
    manifest = read_manifest(workspace.bundle)
    preparer = Preparer(workspace)
    for repro in manifest.repros:
        if repro.route == ROUTE.name and repro.plan and not (root or Path(repro.plan["root"])).is_dir():
            raise KscanError(f"the bundle was made from {repro.plan['root']}, which is not here: name the checkout")

    def rebuilt(repro: Repro) -> Repro:
        if repro.route != ROUTE.name or not repro.plan:
            return repro
        try:
            return preparer.rebuild(replace(repro, problem="", help=""), root)
        except (Unbuildable, CompileError, OSError) as error:
            return replace(repro, problem=f"cannot rebuild it: {error}")

    repros = []
    with ThreadPoolExecutor(workspace.options.jobs or os.cpu_count()) as pool:
        for repro in pool.map(rebuilt, manifest.repros):
            repros.append(repro)
            if progress:
                progress(len(repros), len(manifest.repros))
    manifest = replace(manifest, repros=tuple(repros))
    write_manifest(workspace.bundle, manifest)
    return manifest
