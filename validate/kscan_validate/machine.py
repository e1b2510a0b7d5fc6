"""The GPUs that this machine offers."""

from __future__ import annotations

import importlib
import os
from dataclasses import dataclass
from functools import cache
from typing import Any

from kscan.errors import KscanError
from kscan_validate.isolation import isolated

_QUERY_SECONDS = 120


@dataclass(frozen=True)
class Gpu:
    variable: str  # the environment variable that selects it
    selector: str
    environment: dict[str, str]
    memory: int = 0
    arch: str = ""


@cache
def visible_gpus() -> list[Gpu]:
    """Import torch, so that forked workers need not, and ask for the GPUs without initialising them here."""
    try:
        torch = importlib.import_module("torch")
    except ImportError as error:
        raise KscanError("running a repro needs torch, which is not installed") from error
    is_rocm = bool(torch.version.hip)
    if not (is_rocm or torch.version.cuda):
        raise KscanError(f"running a repro needs a GPU, and torch {torch.__version__} is built without GPU support")

    def describe() -> list[tuple[str, int, str]]:
        devices = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
        return [(device.name, device.total_memory, arch_of(device)) for device in devices]

    def arch_of(device: Any) -> str:
        return str(device.gcnArchName).partition(":")[0] if is_rocm else f"sm_{device.major}{device.minor}"

    query = isolated(describe, _QUERY_SECONDS)
    if not query.value:
        cause = f" ({query.error.splitlines()[0]})" if query.error else ""
        raise KscanError(f"running a repro needs a GPU, and torch sees none{cause}")
    variable = "HIP_VISIBLE_DEVICES" if is_rocm else "CUDA_VISIBLE_DEVICES"
    chosen = os.environ.get(variable) or os.environ.get("CUDA_VISIBLE_DEVICES")
    selectors = chosen.split(",") if chosen else [str(index) for index in range(len(query.value))]
    return [
        Gpu(variable, selector.strip(), {"device": name, "torch": str(torch.__version__)}, memory, arch)
        for selector, (name, memory, arch) in zip(selectors, query.value, strict=False)
    ]
