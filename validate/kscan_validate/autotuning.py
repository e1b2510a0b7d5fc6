"""Triton's autotuner, during a repro."""

from __future__ import annotations

import importlib
from typing import Any


def skip_autotuning() -> None:
    """Timing every configuration at every new size would take minutes, so each kernel runs with its first."""
    tuner: Any = importlib.import_module("triton.runtime.autotuner").Autotuner
    prune = tuner.prune_configs
    tuner.prune_configs = lambda self, *args, **kwargs: prune(self, *args, **kwargs)[:1]
    tuner._bench = lambda self, *args, **kwargs: [0.0, 0.0, 0.0]
    if hasattr(tuner, "check_disk_cache"):  # no real run may take this for a measurement
        tuner.check_disk_cache = lambda self, key, configs, benchmark: benchmark()
