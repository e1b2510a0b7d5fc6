"""The `[confirm]` table of the config: what kscan cannot work out from the source."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from kscan.errors import KscanError
from kscan.validation import validated

Count = Annotated[int, Meta(ge=0)]
Extent = Annotated[int, Meta(gt=0)]
Dimensions = Annotated[tuple[Extent, ...], Meta(min_length=1, max_length=3)]
Dtype = Literal["float16", "bfloat16", "float32", "float64", "int8", "uint8", "int16", "int32", "int64", "bool"]


class _Table(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, rename="kebab"):
    pass


class BufferSettings(_Table, frozen=True, kw_only=True):
    dtype: Dtype | None = None
    length: Count | None = None
    shape: tuple[Count, ...] | None = None
    fill: int | float | Literal["pattern", "iota"] | None = None
    null: bool = False


class FunctionSettings(_Table, frozen=True, kw_only=True):
    """For one launcher or kernel. A number is an argument's value, and a string is a C++ expression."""

    arguments: dict[str, bool | int | float | str | BufferSettings] = {}
    template: dict[str, bool | int | str] = {}
    grid: Dimensions | None = None
    block: Dimensions | None = None
    shared_bytes: Count | None = None
    setup: str = ""  # C++ statements that run just before the call
    enter: bool = True  # False: start at a function that this one calls


class Settings(_Table, frozen=True, kw_only=True):
    timeout: Annotated[float, Meta(gt=0)] = 120.0  # seconds for one repro
    run_timeout: Annotated[float, Meta(gt=0)] = 1800.0  # seconds for the command whose calls are recorded
    platform: Literal["cuda", "rocm"] | None = None  # None: this machine's
    arch: str | None = None  # such as "sm_90", or "gfx90a,gfx942"
    flags: tuple[str, ...] = ()  # for the compiler
    link: tuple[str, ...] = ()
    defines: dict[str, int | str] = {}
    functions: dict[str, FunctionSettings] = {}

    def function(self, name: str) -> FunctionSettings:
        return self.functions.get(name, FunctionSettings())


def load_settings(table: Mapping[str, Any]) -> Settings:
    try:
        return validated(table, Settings)
    except KscanError as error:
        raise KscanError(f"in the config's [confirm] table: {error}") from error
