"""The `[confirm]` table of the config: what kscan cannot work out from the source."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from kscan.errors import KscanError


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, rename="kebab"):
    timeout: Annotated[float, Meta(gt=0)] = 120.0  # seconds for one repro


def load_settings(table: Mapping[str, Any]) -> Settings:
    try:
        return msgspec.convert(table, Settings)
    except msgspec.ValidationError as error:
        raise KscanError(f"in the config's [confirm] table: {error}") from error
