"""Whether an entry's libraries can load here, told before any of them is tried."""

from __future__ import annotations

import importlib
import re

from kscan_validate.source.plan import Entry


def mismatch(entry: Entry, gpu_arch: str) -> tuple[str, str] | None:
    """Why they cannot, and what would help. `gpu_arch` is empty if it is not known."""
    torch = importlib.import_module("torch")
    with_this_torch = "build the bundle with the torch that runs it"
    if gpu_arch and entry.archs and not any(loads_on(arch, gpu_arch) for arch in entry.archs):
        reason = f"it was built for {' and '.join(entry.archs)}, which does not load on this GPU, a {gpu_arch}"
        return reason, f'build it again with `arch = "{gpu_arch}"` under [confirm] in the config'
    if entry.torch and entry.torch.partition("+")[0] != torch.__version__.partition("+")[0]:
        return f"it takes tensors and was built against torch {entry.torch}, not {torch.__version__}", with_this_torch
    if entry.cxx11_abi not in (None, torch.compiled_with_cxx11_abi()):
        return f"it was built with _GLIBCXX_USE_CXX11_ABI={entry.cxx11_abi:d}, and this torch was not", with_this_torch
    return None


def loads_on(built: str, gpu: str) -> bool:
    """PTX loads on every later GPU, unless a letter ties it to one. AMD's code loads only on its own."""
    ours, theirs = (re.fullmatch(r"sm_(\d+)([a-z]?)", name) for name in (built, gpu))
    if not (ours and theirs):
        return built.partition(":")[0] == gpu or "generic" in built
    if ours[2] == "a":
        return ours[1] == theirs[1]
    return int(ours[1]) <= int(theirs[1]) and (not ours[2] or ours[1][:-1] == theirs[1][:-1])
