"""Parse one translation unit, and refuse it if clang had to guess at a type."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from clang.cindex import Diagnostic, Index, TranslationUnit, TranslationUnitLoadError, Type

from kscan.cpp.clang.commands import ClangError, Command, command_for, has_cuda
from kscan.options import Options

_OWN_HEADERS = Path(__file__).with_name("include")
# clang refuses some code that nvcc accepts. After these errors it drops an expression or an instantiation.
# After most other errors it carries on with `int` for the type that it lacks, which would be a false alarm.
_HARMLESS = re.compile(
    r"no matching (member )?function for call|(call to|use of overloaded operator) .* is ambiguous"
    r"|reference to __\w+__ .*function|.* attribute cannot be applied|.* in asm\b|missing 'typename' prior"
)


def parse(path: Path, options: Options) -> TranslationUnit:
    unit = _parse(command_for(path.resolve(), options), options.overlay)
    for error in _errors(unit):
        if not _HARMLESS.match(error.spelling):
            where = error.location
            place = f"{Path(where.file.name).name}:{where.line}: " if where.file else ""
            raise ClangError(f"clang cannot parse it: {place}{error.spelling}")
    return unit


def types_after(path: Path, options: Options, spellings: Sequence[str]) -> dict[str, Type]:
    """What each spelling would mean at the end of the unit, if it is a type there. Parses declarations alone."""
    command = command_for(path.resolve(), options)
    probes = command.file.with_name("kscan-probes")
    lines = [f'#include "{command.file.name}"', *(f"typedef {s} kscan_probe_{n};" for n, s in enumerate(spellings))]
    overlay = {**options.overlay, probes: "\n".join(lines).encode()}
    unit = _parse(command._replace(file=probes), overlay, TranslationUnit.PARSE_SKIP_FUNCTION_BODIES)
    failed = {error.location.line for error in _errors(unit) if str(error.location.file) == str(probes)}
    return {
        spellings[cursor.location.line - 2]: cursor.underlying_typedef_type
        for cursor in unit.cursor.get_children()
        if cursor.spelling.startswith("kscan_probe_") and cursor.location.line not in failed
    }


def _parse(command: Command, overlay: Mapping[Path, bytes | None], mode: int = 0) -> TranslationUnit:
    flags = [f"-x{command.language}", *_language_flags(command), "-w", "-ferror-limit=0", *command.flags]
    # libclang-ng puts its own libc++ before the system's headers unless it sees an -isystem.
    flags += ["-isystem", str(_OWN_HEADERS / "none"), f"-idirafter{_OWN_HEADERS}"]
    unsaved = [(str(file), data) for file, data in overlay.items() if data is not None]
    try:
        return Index.create().parse(str(command.file), flags, unsaved, mode)
    except TranslationUnitLoadError as error:
        raise ClangError(f"clang could not start on {command.file.name}; check the file and its flags") from error


def _errors(unit: TranslationUnit) -> list[Diagnostic]:
    return [diagnostic for diagnostic in unit.diagnostics if diagnostic.severity >= Diagnostic.Error]


def _language_flags(command: Command) -> list[str]:
    if command.language == "cl":
        return ["-cl-std=CL2.0"]
    if command.language == "c++":
        return ["-std=c++20"]
    # The host's pass checks and instantiates device code too, and needs no device libraries.
    flags = ["-std=c++20", "--cuda-host-only", "-nogpulib"]
    if command.language == "hip":
        for root in _roots(command, "--rocm-path=", "ROCM_PATH", "/opt/rocm"):
            if (root / "include/hip/hip_runtime.h").is_file():
                # Older HIP headers use a macro that clang no longer defines.
                return [*flags, "-D__HIP_PLATFORM_AMD__", "-D__AMDGCN_WAVEFRONT_SIZE=64", f"--rocm-path={root}"]
    else:
        for root in filter(has_cuda, _roots(command, "--cuda-path=", "CUDA_HOME", "/usr/local/cuda")):
            return [*flags, f"--cuda-path={root}", f"-idirafter{root / 'include/cccl'}"]
    return [*flags, "-nogpuinc", "-includegpu_builtins.h"]


def _roots(command: Command, flag: str, variable: str, usual: str) -> list[Path]:
    """Where a toolkit may be: where the build or the environment says, else where it is usually installed."""
    named = [word.removeprefix(flag) for word in reversed(command.flags) if word.startswith(flag)]
    return [Path(root) for root in (*named, *([os.environ[variable]] if os.environ.get(variable) else [usual, "/usr"]))]
