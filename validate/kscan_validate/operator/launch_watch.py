"""The grid of each launch as it is made, through CUPTI's callbacks. The profiler knows only of launches that ended.

CUPTI takes one subscriber, so this needs a process that has not used the profiler.
"""

from __future__ import annotations

import contextlib
import ctypes
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from kscan_validate.operator.observations import Launch
from kscan_validate.operator.profiling import kernel_name

_ON_ENTRY = 0
# Each is a domain and a callback: `cuLaunchKernel` of the driver, and `cudaLaunchKernel` of the runtime.
_LAUNCHES = ((1, 307), (2, 211))


class _Parameters(ctypes.Structure):
    """How the parameters of both functions begin."""

    _fields_ = (("function", ctypes.c_void_p), ("grid", ctypes.c_uint * 3), ("block", ctypes.c_uint * 3))


class _Call(ctypes.Structure):
    """How `CUpti_CallbackData` begins."""

    _fields_ = (
        ("site", ctypes.c_int),
        ("function", ctypes.c_char_p),
        ("parameters", ctypes.POINTER(_Parameters)),
        ("result", ctypes.c_void_p),
        ("symbol", ctypes.c_char_p),
    )


_Callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_uint, ctypes.POINTER(_Call))


def launches_of(run: Callable[[], object]) -> list[Launch]:
    """However the run ends, and without waiting for its kernels. Empty if torch has not loaded CUPTI."""
    loaded = re.search(r"/\S*/libcupti\S*\.so\S*", Path("/proc/self/maps").read_text())
    if loaded is None:
        return []
    launches = []

    def note(_data: int, _domain: int, _callback: int, pointer: Any) -> None:
        call = pointer.contents
        if call.site == _ON_ENTRY and call.symbol:
            grid, block = tuple(call.parameters.contents.grid), tuple(call.parameters.contents.block)
            launches.append(Launch(kernel=kernel_name(call.symbol.decode()), grid=grid, block=block))

    cupti, subscriber, noting = ctypes.CDLL(loaded[0]), ctypes.c_void_p(), _Callback(note)
    if cupti.cuptiSubscribe(ctypes.byref(subscriber), noting, None):
        return []
    for domain, callback in _LAUNCHES:
        cupti.cuptiEnableCallback(1, subscriber, domain, callback)
    with contextlib.suppress(Exception):
        run()
    cupti.cuptiUnsubscribe(subscriber)
    return launches
