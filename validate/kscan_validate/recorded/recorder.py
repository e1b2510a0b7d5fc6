"""Inside the user's command: keep a varied handful of each function's calls, and change nothing about them."""

from __future__ import annotations

import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import torch
from msgspec.structs import replace

from kscan_validate.operator.capture import Indescribable, describe_recorded, memory_order, tensors_in
from kscan_validate.operator.profiling import error_text
from kscan_validate.recorded.recording import Note

_MOST_CALLS = 48  # of one function
_MOST_FUNCTIONS = 256
_SECONDS = 60.0  # in all, spent on looking at calls
_LONGEST_LIST = 64


class Callee(NamedTuple):
    """How a script would call a function."""

    function: str
    parameters: Sequence[str]
    module: str = ""
    root: str = ""
    library: str = ""


class Recorder:
    def __init__(self, folder: Path, device: str) -> None:
        self._folder = folder
        self._device = device
        self._features: dict[str, set[Hashable]] = defaultdict(set)
        self._kept: Counter[str] = Counter()
        self._seconds = 0.0

    def call(self, callee: Callee, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """A call counts only if it returns, since tests make invalid ones on purpose."""
        if torch.compiler.is_compiling() or self._is_full(callee.function):
            return function(*args, **kwargs)
        started = time.monotonic()
        note, features = self._look_at(callee, args, kwargs)
        self._seconds += time.monotonic() - started
        result = function(*args, **kwargs)
        if note:
            self._features[callee.function] |= features
            self._kept[callee.function] += 1
            self.write(note)
        return result

    def write(self, note: Note) -> None:
        """At once, since the process may be killed."""
        with (self._folder / f"{os.getpid()}.jsonl").open("ab") as file:
            file.write(msgspec.json.encode(note) + b"\n")

    def _is_full(self, function: str) -> bool:
        is_crowded = function not in self._kept and len(self._kept) >= _MOST_FUNCTIONS
        return is_crowded or self._kept[function] >= _MOST_CALLS or self._seconds > _SECONDS

    def _look_at(self, callee: Callee, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Note | None, set[Any]]:
        features: set[Hashable] = set()
        try:
            values = [*args, *kwargs.values()]
            if not self._is_real(list(tensors_in(values))):
                return None, features
            features = set(_features(values))
            if features <= self._features[callee.function]:
                return None, features
            case = describe_recorded(callee.function, callee.parameters, args, kwargs)
        except Indescribable as error:
            return Note(function=callee.function, problem=f"it takes {error}, which no script can make"), features
        except Exception as error:  # the test must go on as if nothing had watched it
            return Note(function=callee.function, problem=f"recording failed: {error_text(error)}"), features
        case = replace(case, module=callee.module, library=callee.library)
        return Note(function=callee.function, case=case, root=callee.root), features

    def _is_real(self, tensors: Sequence[torch.Tensor]) -> bool:
        """Whether the call is on the device, with values that can be read now."""
        if any(type(tensor) not in (torch.Tensor, torch.nn.Parameter) for tensor in tensors):
            return False
        is_here = any(tensor.device.type == self._device and tensor.numel() for tensor in tensors)
        return is_here and not (self._device == "cuda" and torch.cuda.is_current_stream_capturing())


def _features(values: Sequence[Any]) -> Iterator[Hashable]:
    """What may choose between kernels. A call is kept if it has a feature that no earlier one had."""
    forms: list[Hashable] = []
    for position, value in enumerate(values):
        for item in value[:_LONGEST_LIST] if isinstance(value, (list, tuple)) else [value]:
            if isinstance(item, torch.Tensor) and item.layout is torch.strided:
                forms.append((item.dim(), memory_order(item)))
                yield position, item.dtype, item.requires_grad
                yield from ((position, item.dim(), dim, _size_class(size)) for dim, size in enumerate(item.shape))
            elif isinstance(item, (bool, str, torch.dtype)):
                yield position, item
            else:
                yield position, _size_class(item) if isinstance(item, int) else type(item).__name__
    yield tuple(forms[:2]), next(tensors_in(values)).dtype
    yield tuple(forms)


def _size_class(size: int) -> Hashable:
    return size if abs(size) <= 4 else (size.bit_length() // 2, size % 8 == 0)
