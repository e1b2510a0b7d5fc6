"""Turn a command line of nvcc, hipcc or a host compiler into the flags that decide how clang reads a file.

A build's commands are part of the scanned tree, and some of clang's flags load plugins or write files.
So only the flags listed here pass.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from kscan.source import decode

# Each spelling of a flag that takes a value, and clang's own.
_WITH_VALUE = {
    "-D": "-D",
    "--define-macro": "-D",
    "-U": "-U",
    "--undefine-macro": "-U",
    "-I": "-I",
    "--include-path": "-I",
    "-isystem": "-isystem",
    "--system-include": "-isystem",
    "-iquote": "-iquote",
    "-idirafter": "-idirafter",
    "-include": "-include",
    "--pre-include": "-include",
    "-std": "-std=",
    "--std": "-std=",
    "-x": "-x",
    "--x": "-x",
    "--sysroot": "--sysroot=",
    "--cuda-path": "--cuda-path=",
    "--rocm-path": "--rocm-path=",
}
_NOT_PATHS = frozenset({"-D", "-U", "-std=", "-x"})
_JOINED = re.compile(r"(-D|-U|-I|-x|-isystem(?!-)|-iquote|-idirafter)(.+)", re.DOTALL)
_SWITCHES = {
    "-fsigned-char": "-fsigned-char",
    "-funsigned-char": "-funsigned-char",
    "-fms-extensions": "-fms-extensions",
    **dict.fromkeys(
        ("--extended-lambda", "-extended-lambda", "--expt-extended-lambda", "-expt-extended-lambda"),
        "-D__CUDACC_EXTENDED_LAMBDA__",
    ),
    **dict.fromkeys(("--expt-relaxed-constexpr", "-expt-relaxed-constexpr"), "-D__CUDACC_RELAXED_CONSTEXPR__"),
}
_HOST_FLAGS = frozenset({"-Xcompiler", "--compiler-options"})
_FLAG_FILES = frozenset({"-optf", "--options-file"})
_OF_MSVC = {"D": "-D", "U": "-U", "I": "-I", "external:I": "-isystem", "std:": "-std=", "FI": "-include="}
_MSVC_FLAG = re.compile(rf"[-/]({'|'.join(_OF_MSVC)})(.*)", re.DOTALL)
_DEEPEST_NESTING = 4  # of flag files, which may name each other


def split_command(command: str, windows: bool) -> list[str]:
    """On Windows a backslash escapes only a quote, and a single quote is an ordinary character."""
    if not windows:
        return shlex.split(command)
    import mslex

    return list(mslex.split(command, like_cmd=False, ucrt=True))


def translate(
    arguments: Iterable[str], directory: Path, *, nvcc: bool, windows: bool = False, depth: int = 0
) -> Iterator[str]:
    """Each flag comes out as one word, with its path made absolute. Raises OSError or ValueError on a bad flag file."""
    if depth > _DEEPEST_NESTING:
        raise ValueError("its flag files include each other")
    words = map(_from_msvc, arguments) if windows else iter(arguments)
    for word in words:
        name, value = _split(word)
        if name in _SWITCHES:
            yield _SWITCHES[name]
            continue
        if name not in _WITH_VALUE and name not in _FLAG_FILES and name not in _HOST_FLAGS and name[:2] != "-X":
            continue
        value = next(words, "") if value is None else value
        # nvcc takes a list wherever it takes a value.
        items = [item.replace("\\,", ",") for item in re.split(r"(?<!\\),", value)] if nvcc else [value]
        for item in filter(None, items):
            if name in _FLAG_FILES:
                listed = split_command(decode((directory / item).read_bytes()), windows)
                yield from translate(listed, directory, nvcc=nvcc, windows=windows, depth=depth + 1)
            elif name in _HOST_FLAGS:
                listed = split_command(item, windows)
                yield from translate(listed, directory, nvcc=False, windows=windows, depth=depth + 1)
            elif flag := _WITH_VALUE.get(name):
                yield flag + (item if flag in _NOT_PATHS else _located(flag, item, directory))


def _from_msvc(word: str) -> str:
    flag = _MSVC_FLAG.fullmatch(word)
    if flag is None:
        return word
    name, value = _OF_MSVC[flag[1]], flag[2]
    if name == "-std=":
        value = value.replace("latest", "23")
    return name + value if value else name.rstrip("=")


def _split(word: str) -> tuple[str, str | None]:
    """A flag's name, and its value if the same word holds it."""
    if word.startswith("@"):
        return "--options-file", word[1:]
    name, equals, value = word.partition("=")
    if name not in _WITH_VALUE and (joined := _JOINED.fullmatch(word)):
        return joined[1], joined[2]
    return name, value if equals else None


def _located(flag: str, name: str, directory: Path) -> str:
    # A forced include may also lie on the include path. A leading dash would make it another flag.
    if flag == "-include" and not name.startswith("-") and not (directory / name).exists():
        return name
    return str(directory / name)
