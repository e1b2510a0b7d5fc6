"""A cut-down copy of the user's code with an entry added, and the libraries built from it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from kscan.source import SourceText
from kscan.trace import Call
from kscan_validate.settings import Settings
from kscan_validate.source import opencl
from kscan_validate.source.entry import Target, entry_code
from kscan_validate.source.headers import Headers, Kept, choose_headers, includes_torch
from kscan_validate.source.plan import Glue, Unbuildable
from kscan_validate.source.toolchain import CompileError, Toolchain, installed_torch, torch_uses_cxx11_abi
from kscan_validate.source.unit.cut import Cut, Splices, apply
from kscan_validate.source.unit.outline import outline
from kscan_validate.source.unit.signature import Signature, signature
from kscan_validate.source.unit.tokens import names_in, tokenize
from kscan_validate.source.unit.tree import nearest_function

ENTRY = "entry.cu"
_PROBE = re.compile(r"kscan::(binary|update|narrowed)<")
_DEVICE_WORDS = frozenset({"__global__", "<<<", "hipLaunchKernelGGL", "threadIdx", "__shared__"})
_NO_HALF_OPERATORS = [
    f"-D__CUDA_NO_{name}__"
    for name in ("HALF_OPERATORS", "HALF_CONVERSIONS", "BFLOAT16_CONVERSIONS", "HALF2_OPERATORS")
]


@dataclass(frozen=True)
class Variant:
    """What sets one build of a program apart."""

    target: Target
    sizes: Mapping[str, int]  # macros
    splices: Splices = field(default_factory=dict)
    probes: Mapping[str, str] = field(default_factory=dict)  # C++ for the entry, by parameter


@dataclass(frozen=True)
class Built:
    library: Path
    entry_object: Path
    files: dict[str, str]


class _Compilation(NamedTuple):
    unit: Path
    files: dict[str, str]
    main: str
    flags: list[str]
    shown: dict[str, str]  # for the bundle: also an OpenCL file as it was before it became CUDA


@dataclass
class Program:
    cut: Cut
    call: Call
    glue: Glue
    toolchain: Toolchain
    settings: Settings
    defines: dict[str, str]
    # The rest changes as the compiler's errors are mended.
    optional_units: list[Path] = field(default_factory=list)
    kept_headers: Kept = "fewest"
    hides_half_operators: bool = False
    standard: int = 17
    archs: tuple[str, ...] = ()  # empty for all of the toolchain's

    @property
    def is_opencl(self) -> bool:
        return self.cut.units[0].suffix == ".cl"

    def headers(self) -> Headers:
        return choose_headers(self.cut, self.toolchain.platform, self.kept_headers)

    def require_entry_names(self, variant: Variant) -> None:
        self.cut.require(names_in(tokenize(self._entry(variant))))

    def build(self, variant: Variant) -> Built:
        compilations = list(self._compilations(variant))
        with ThreadPoolExecutor(len(compilations)) as pool:
            objects = list(pool.map(self._compile, compilations))
        return Built(self._link(objects), objects[0], {k: v for each in compilations for k, v in each.shown.items()})

    def build_ahead(self, variant: Variant) -> None:
        """Have idle cores compile what `build` will ask for, unless a repair comes between."""
        for each in () if self.is_opencl else self._compilations(variant):
            self.toolchain.compile_ahead(each.files, each.main, each.flags)

    def _compile(self, compilation: _Compilation) -> Path:
        try:
            return self.toolchain.compile(compilation.files, compilation.main, compilation.flags)
        except CompileError as error:
            error.unit = compilation.unit
            raise

    def _compilations(self, variant: Variant) -> Iterator[_Compilation]:
        headers = self.headers()
        if headers.uses_torch and installed_torch() is None:
            raise Unbuildable("it needs torch's headers, and torch is not installed", "install torch")
        texts = {
            path: self.cut.text(file, variant.splices.get(path, ()), headers.replaced)
            for path, file in self.cut.files.items()
        }
        for number, unit in enumerate(self.cut.units):
            files = {self.cut.name_of(file.path): texts[file.path] for file in self.cut.tree.closure(unit)}
            main = f"unit{number}.cu" if number else ENTRY
            prelude = self._prelude(headers, unit)
            files[main] = f'#include "{self.cut.name_of(unit)}"\n\n' + ("" if number else self._entry(variant))
            if any(_PROBE.search(text) for text in files.values()):
                prelude.append('#include "kscan_probe.h"')
            elif not self.is_opencl and any(variant.splices.get(file.path) for file in self.cut.tree.closure(unit)):
                prelude.append('#include "kscan_widened.h"')
            files |= headers.stand_ins
            macros = [f"#define {name} {value}" for name, value in (self.defines | dict(variant.sizes)).items()]
            written = files
            if self.is_opencl:
                source = files | {main: "\n".join([*macros, "#define __OPENCL_VERSION__ 120", files[main]])}
                files = {main: opencl.to_cuda(self.toolchain.preprocess(source, main, ["-Iabsent"]))}
                macros = []
            files[main] = "\n".join([*macros, *prelude, files[main]])
            flags = self._flags(headers, self._is_device_code(unit))
            if number and unit.suffix == ".c":  # it may use what C++ lacks, and needs nothing of kscan's
                files[main] = "\n".join([*macros, f'#include "{self.cut.name_of(unit)}"\n'])
                flags = ["-x", "c", *self.toolchain.host_flags("-idirafterabsent")]
            yield _Compilation(unit, files, main, flags, written | files)

    def _link(self, objects: list[Path]) -> Path:
        """A call to a function that was left out fails when it is made, but taking its address fails the load."""
        library = self.toolchain.link(objects, self.settings.link)
        is_supplied = any(flag.startswith("-l") or ".so" in flag for flag in self.settings.link)
        absent = (
            [] if is_supplied else list(filter(self._is_project_function, self.toolchain.addresses_needed(library)))
        )
        return self.toolchain.link(objects, self.settings.link, absent) if absent else library

    def _is_project_function(self, symbol: str) -> bool:
        if re.match(r"_Z(T|NK?(2at|3c10|5torch|6caffe2|St))", symbol):
            return False
        names = [symbol[found.end() : found.end() + int(found[0])] for found in re.finditer(r"\d+", symbol)]
        kinds = {found.kind for name in (symbol, *names) for found in self.cut.declared(name)}
        return not kinds.isdisjoint(("prototype", "macro"))

    def entry_lines(self, variant: Variant) -> list[str]:
        """The entry's file, for errors that the compiler reports in it."""
        macros = [""] * len(self.defines | dict(variant.sizes))
        before = [""] if self.is_opencl else self._prelude(self.headers(), self.cut.units[0])
        return [*macros, *before, "", "", *self._entry(variant).split("\n")]

    def _is_device_code(self, unit: Path) -> bool:
        """A plain C++ file goes to the host's compiler, which is quicker and is what its author used."""
        declarations = (found for file in self.cut.tree.closure(unit) for found in self.cut.tree.declarations(file))
        words = (token.text for found in declarations if found in self.cut.kept for token in found.tokens)
        return unit.suffix in (".cu", ".cuh", ".hip", ".cl") or not _DEVICE_WORDS.isdisjoint(words)

    def _prelude(self, headers: Headers, unit: Path) -> list[str]:
        is_entry = unit == self.cut.units[0]
        lines = ['#include "kscan_entry.h"', *(['#include "kscan_opencl.h"'] if self.is_opencl else headers.prelude)]
        lines += headers.torch_prelude if is_entry or includes_torch(self.cut, unit) else []
        if is_entry and self.glue.takes_tensors:
            lines.append('#include "kscan_torch.h"')
        return lines

    def _entry(self, variant: Variant) -> str:
        statements = {
            name: (*lines, *([variant.probes[name]] if name in variant.probes else []))
            for name, lines in self.glue.statements.items()
        }
        glue = Glue(inputs=self.glue.inputs, statements=statements)
        return entry_code(variant.target, entry_signature(self.cut, self.call, variant.splices), glue)

    def _flags(self, headers: Headers, is_device: bool) -> list[str]:
        toolchain = self.toolchain
        flags = [
            *toolchain.language_flags(is_device, self.archs or toolchain.archs),
            *toolchain.host_flags("-idirafterabsent"),
        ]
        standard = self.standard
        if headers.uses_torch and (torch := installed_torch()):
            standard = max(standard, 20 if _release(torch.version) >= (2, 10) else 17)
            flags += [*(f"-I{folder}" for folder in torch.include_dirs), "-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE"]
            flags += [f"-D_GLIBCXX_USE_CXX11_ABI={torch_uses_cxx11_abi():d}"]
            flags += ["-DUSE_ROCM"] if toolchain.platform == "rocm" else []
            flags += _NO_HALF_OPERATORS if self.hides_half_operators else []
        has_standard = any(flag.startswith(("-std", "--std")) for flag in self.settings.flags)
        return [*flags, *([] if has_standard else [f"-std=c++{standard}"]), *self.settings.flags]


def entry_signature(cut: Cut, call: Call, splices: Splices) -> Signature:
    """Read from the text as this variant has it, since widening may change a parameter."""
    file = cut.tree.file(Path(call.path))
    function, directives = cut.tree.function(file.path, call.function, call.line), file.directives
    if changes := splices.get(file.path):
        source = SourceText(apply(file.source.text, changes))
        tokens = tokenize(source.text)
        function = nearest_function(outline(tokens, cut.tree.macros(file.path)), source, call.function, call.line)
        directives = [token for token in tokens if token.kind == "directive"]
    if function is None:
        raise Unbuildable("it is a member, a lambda or the work of a macro, and cannot be called by name")
    return signature(function, directives)


def _release(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:2]))
