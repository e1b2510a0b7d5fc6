"""Find 32-bit index overflows and launch faults in GPU kernels.

The names in `__all__` are the public API. They load on first use, so that the command line starts fast.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from kscan.version import __version__

if TYPE_CHECKING:
    from kscan.api import safe_sizes, scan
    from kscan.errors import KscanError
    from kscan.findings import Edit, EntrySizes, Finding, Problem, Related, ScanResult, Site, Summary, Witness
    from kscan.options import Options

__all__ = [
    "Edit",
    "EntrySizes",
    "Finding",
    "KscanError",
    "Options",
    "Problem",
    "Related",
    "ScanResult",
    "Site",
    "Summary",
    "Witness",
    "__version__",
    "safe_sizes",
    "scan",
]

_HOMES = {"scan": "api", "safe_sizes": "api", "KscanError": "errors", "Options": "options"}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'kscan' has no attribute {name!r}")
    return getattr(import_module(f"kscan.{_HOMES.get(name, 'findings')}"), name)
