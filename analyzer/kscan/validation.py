"""Check a user's TOML table against its type, and name the key that is wrong."""

from __future__ import annotations

import copy
import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from kscan.errors import KscanError

Typed = TypeVar("Typed")


def validated(table: Mapping[str, Any], kind: type[Typed]) -> Typed:
    try:
        return msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        keys = _keys_along(path, str(error), copy.deepcopy(dict(table)), kind)
        raise KscanError(f"{cause} - at `{'.'.join(keys)}`" if keys else cause) from error


def _keys_along(path: str, problem: str, table: dict[str, Any], kind: type) -> list[str]:
    """msgspec writes `[...]` for any key of a dict. The one meant gives the same error by itself."""
    keys = []
    inner: Any = table
    for field, index in re.findall(r"\.([\w-]+)|\[(\d+)\]|\[\.\.\.\]", path):
        key = int(index) if index else field
        if key == "":
            for key, entry in list(inner.items()):
                inner.clear()
                inner[key] = entry
                if _problem(table, kind) == problem:
                    break
        keys.append(str(key))
        inner = inner[key]
    return keys


def _problem(table: dict[str, Any], kind: type) -> str:
    try:
        msgspec.convert(table, kind)
    except msgspec.ValidationError as error:
        return str(error)
    return ""
