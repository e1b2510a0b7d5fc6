"""Ask libclang for the types that kscan's own pass could not resolve. Needs the `clang` extra."""

from __future__ import annotations

from collections.abc import Collection
from importlib.util import find_spec
from pathlib import Path

from kscan.cpp.clang.commands import ClangError
from kscan.errors import KscanError
from kscan.options import Options

__all__ = ["ClangError", "check_usable", "resolve_types"]


def check_usable(options: Options) -> None:
    """Raise KscanError for what would fail on every file: no libclang, or no readable compile_commands.json."""
    from kscan.cpp.clang.commands import read_database

    if find_spec("clang") is None:
        raise KscanError("libclang is not installed; install kscan with its `clang` extra")
    if options.build_dir is not None:
        read_database(options.build_dir)


def resolve_types(path: Path, names: Collection[str], options: Options, source: Path | None = None) -> dict[str, str]:
    """Map type names, as the source spells them, to builtin types such as `unsigned int`.

    A name with several meanings, such as a template parameter, gets the narrowest integer among them. A name that
    is not used, or is no arithmetic type, is left out. Raises ClangError if clang cannot parse the file.

    `source` includes the header at `path`, and is compiled in its place so that its templates are instantiated.
    """
    check_usable(options)
    from kscan.cpp.clang.meanings import builtin_meanings

    if source is None:
        return builtin_meanings(path, names, options, path)
    try:
        return builtin_meanings(path, names, options, source)
    except ClangError as error:
        # The source may need headers that this one does not, such as a test framework's.
        if answers := builtin_meanings(path, names, options, path):
            return answers
        raise ClangError(f"{error} (compiled through {source.name})") from error
