"""Choose the file that clang should compile in order to see a given one, with its language and flags."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import msgspec

from kscan.cpp.clang.flags import split_command, translate
from kscan.errors import KscanError
from kscan.options import Options
from kscan.project.nearness import distance
from kscan.source import decode

_LANGUAGE_OF_SUFFIX = {".cu": "cuda", ".hip": "hip", ".cl": "cl"}
_LANGUAGE_OF_FLAG = {"-xcu": "cuda", "-xcuda": "cuda", "-xhip": "hip", "-xcl": "cl"}
_WINDOWS_PROGRAM = re.compile(r'"?[a-z]:[\\/]|\S+\.exe\b', re.IGNORECASE)
_INCLUDE = re.compile(r'#\s*include\s*[<"]([^>"\n]+)')


class ClangError(KscanError):
    """clang cannot parse one file."""


class Entry(msgspec.Struct, frozen=True):
    """One row of compile_commands.json."""

    directory: str
    file: str
    arguments: tuple[str, ...] = ()
    command: str = ""


class Command(NamedTuple):
    file: Path
    language: str  # as clang's -x spells it
    flags: list[str]


def read_database(build_dir: Path) -> dict[Path, Entry]:
    """Each source file's entry, with `directory` made absolute."""
    file = build_dir.resolve() if build_dir.is_file() else build_dir.resolve() / "compile_commands.json"
    try:
        return _read_database(file, file.stat().st_mtime_ns)
    except OSError as error:
        raise KscanError(f"cannot read {file}: {error.strerror}") from error
    except (msgspec.DecodeError, UnicodeError) as error:
        raise KscanError(f"{file} is not a compilation database: {error}") from error


@lru_cache(maxsize=1)
def _read_database(file: Path, _modified: int) -> dict[Path, Entry]:
    entries = msgspec.json.decode(decode(file.read_bytes()), type=list[Entry])
    entries = [msgspec.structs.replace(entry, directory=str(file.parent / entry.directory)) for entry in entries]
    return {Path(os.path.realpath(Path(entry.directory, entry.file))): entry for entry in entries}


def command_for(path: Path, options: Options) -> Command:
    """The user's own -I folders are searched first, and their -D macros have the last word."""
    database = {} if options.build_dir is None else read_database(options.build_dir)
    file, language = path, _LANGUAGE_OF_SUFFIX.get(path.suffix)
    flags: list[str] = []
    if database:
        source, includes_it = (path, True) if path in database else _nearest(path, database)
        flags, built_as = _flags_of(source, database[source])
        if includes_it:
            file, language = source, built_as
    if language is None:
        uses_hip = any(name.startswith("hip/") for name in _INCLUDE.findall(_text(path)))
        language = "hip" if uses_hip or options.target == "rocm" else "cuda"
    includes = [f"-I{folder.resolve()}" for folder in options.include_dirs]
    return Command(file, language, [*includes, *flags, *(f"-D{k}={v}" for k, v in options.defines.items())])


def _nearest(path: Path, database: dict[Path, Entry]) -> tuple[Path, bool]:
    """The closest source that includes a header, and so instantiates its templates; else the closest of all."""
    sources = sorted(
        database,
        key=lambda source: (distance(str(path), str(source))[0], source.suffix not in _LANGUAGE_OF_SUFFIX, source),
    )
    searched: set[Path] = set()
    for source in sources:
        with suppress(ClangError):
            folders = [Path(flag[2:]) for flag in _flags_of(source, database[source])[0] if flag.startswith("-I")]
            if path in _included_by(source, folders, searched):
                return source, True
    return sources[0], False


def _included_by(source: Path, folders: list[Path], searched: set[Path]) -> Iterator[Path]:
    """The headers that a source reaches, nearest first, other than those already searched."""
    reached = [source]
    for file in reached:
        for name in _INCLUDE.findall(_text(file)):
            found = next(filter(os.path.isfile, (folder / name for folder in (file.parent, *folders))), None)
            if found and (header := found.resolve()) not in searched:
                searched.add(header)
                reached.append(header)
                yield header


def _flags_of(source: Path, entry: Entry) -> tuple[list[str], str]:
    try:
        windows = os.name == "nt" or bool(_WINDOWS_PROGRAM.match(" ".join(entry.arguments) or entry.command))
        words = entry.arguments or split_command(entry.command, windows)
        # The first word may be a wrapper, such as ccache.
        programs = {PureWindowsPath(word).stem.lower(): Path(word) for word in words[:2]}
        flags = list(translate(words, Path(entry.directory), nvcc="nvcc" in programs, windows=windows))
    except (OSError, ValueError) as error:
        raise ClangError(f"cannot read the compile command of {source.name}: {error}") from error
    if "nvcc" in programs and (toolkit := programs["nvcc"].parent.parent).is_absolute() and has_cuda(toolkit):
        flags.insert(0, f"--cuda-path={toolkit}")
    language = "hip" if "hipcc" in programs else _LANGUAGE_OF_SUFFIX.get(source.suffix, "c++")
    for flag in flags:
        language = _LANGUAGE_OF_FLAG.get(flag, language)
    # A C file is read as C++, which would refuse its -std.
    return [flag for flag in flags if not re.match(r"-x|-std=(?!.*\+\+)", flag)], language


def has_cuda(toolkit: Path) -> bool:
    return (toolkit / "include/cuda_runtime.h").is_file()


def _text(path: Path) -> str:
    try:
        return decode(path.read_bytes())
    except OSError:
        return ""  # a generated source that was not built yet
