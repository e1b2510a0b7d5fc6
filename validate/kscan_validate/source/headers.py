"""Headers from outside the project: leave out the slow ones, stand in for the absent ones, and map CUDA to HIP."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kscan_validate.source.toolchain import Platform
from kscan_validate.source.unit.cut import Cut

# How many of the headers that the code names are compiled. Each step is slower, and is taken only if the last fails.
Kept = Literal["fewest", "every operator", "all"]

_TORCH = re.compile(r"(ATen|c10|torch|THC)/")
_TORCH_NAME = re.compile(r"at|c10|torch|(TORCH|AT|C10)_\w+|CUDA_KERNEL_\w+|gpuAtomic\w+")
_WHOLE_TORCH = re.compile(r"torch/(extension|torch|all|script|python)\.h")
# These declare every operator, which takes most of a build's time.
_EVERY_OPERATOR = re.compile(r"torch/(extension|torch|all|script|python|types)\.h|ATen/(ATen|(Native)?Functions)\.h")
_OWN_OPERATORS = "kscan_operators.h"
_TENSOR_HEADERS = re.compile(r"torch/.*|ATen/(ATen|Tensor\w*|\w*Functions|Context|cuda/CUDAContext|core/.*|ops/.*)\.h")
_PYTHON = re.compile(r"Python\.h|pybind11/.*|torch/csrc/(?!api|stable).*")
# Each takes seconds to compile, and is left out unless the kept code uses its namespace.
_NAMESPACES = {"cub/": "cub", "thrust/": "thrust", "cooperative_groups": "cooperative_groups", "mma.h": "nvcuda"}
_HIP_HEADERS = {
    "cuda_runtime.h": "hip/hip_runtime.h",
    "cuda_runtime_api.h": "hip/hip_runtime_api.h",
    "cuda.h": "hip/hip_runtime.h",
    "cuda_fp16.h": "hip/hip_fp16.h",
    "cuda_bf16.h": "hip/hip_bf16.h",
    "cooperative_groups.h": "hip/hip_cooperative_groups.h",
}
_CUDA_HEADERS = {hip: cuda for cuda, hip in reversed(_HIP_HEADERS.items())} | {"hip/hip_bfloat16.h": "cuda_bf16.h"}
_IRREGULAR = {
    "cuda": {
        "hipDeviceProp_t": "cudaDeviceProp",
        "hipLaunchKernelGGL(k, grid, block, shared, stream, ...)": "k<<<grid, block, shared, stream>>>(__VA_ARGS__)",
        "HIP_KERNEL_NAME(...)": "__VA_ARGS__",
        "hip_bfloat16": "__nv_bfloat16",
        "__hip_bfloat16": "__nv_bfloat16",
        **{f"hip{name[0].upper()}{name[1:]}_{axis}": f"{name}.{axis}" for axis in "xyz"
           for name in ("threadIdx", "blockIdx", "blockDim", "gridDim")},
    },
    "rocm": {"cudaDeviceProp": "hipDeviceProp_t", "__nv_bfloat16": "__hip_bfloat16", "nv_bfloat16": "__hip_bfloat16"},
}  # fmt: skip
# torch's headers name these libraries' handles, whether or not the kernel uses them.
_STAND_INS = {
    "cublas_v2.h": "typedef struct cublasContext* cublasHandle_t;\nenum cublasStatus_t { CUBLAS_STATUS_SUCCESS };\n",
    "cublasLt.h": "typedef struct cublasLtContext* cublasLtHandle_t;\n",
    "cusparse.h": "typedef struct cusparseContext* cusparseHandle_t;\n"
    "enum cusparseStatus_t { CUSPARSE_STATUS_SUCCESS };\n",
    "cusolverDn.h": "#include <cusolver_common.h>\ntypedef struct cusolverDnContext* cusolverDnHandle_t;\n",
    "cusolver_common.h": "enum cusolverStatus_t { CUSOLVER_STATUS_SUCCESS };\n",
}


@dataclass(frozen=True)
class Headers:
    replaced: dict[str, str]  # a header, and another or none in its place
    stand_ins: dict[str, str]  # files for a folder that is searched last
    prelude: list[str]
    torch_prelude: list[str]  # slow to compile, so only for a file that includes torch itself
    uses_torch: bool

    @property
    def lacks_operators(self) -> bool:
        return _OWN_OPERATORS in self.replaced.values()


def includes_torch(cut: Cut, unit: Path | None = None) -> bool:
    files = cut.tree.closure(unit) if unit else cut.files.values()
    return any(_TORCH.match(include.name) for file in files for include in file.includes)


def choose_headers(cut: Cut, platform: Platform, kept: Kept) -> Headers:
    keep_all = kept == "all"
    outside = {include.name for file in cut.files.values() for include in file.includes if not include.target}
    uses_torch = includes_torch(cut) and (keep_all or any(_TORCH_NAME.fullmatch(name) for name in cut.needed))
    uses_tensors = uses_torch and (keep_all or not cut.needed.isdisjoint(("Tensor", "TensorBase", "TensorList")))
    replaced = {}
    for name in outside:
        is_unused = not keep_all and any(name.startswith(p) and s not in cut.needed for p, s in _NAMESPACES.items())
        is_unused |= bool(_TORCH.match(name) and not uses_torch)
        is_unused |= bool(_TENSOR_HEADERS.fullmatch(name) and not uses_tensors)
        if is_unused or _PYTHON.fullmatch(name):
            replaced[name] = ""
        elif kept == "fewest" and _EVERY_OPERATOR.fullmatch(name):
            replaced[name] = _OWN_OPERATORS
        elif _WHOLE_TORCH.fullmatch(name):
            replaced[name] = "torch/all.h" if keep_all else "torch/types.h"
        elif platform == "rocm" and name in _HIP_HEADERS:
            replaced[name] = _HIP_HEADERS[name]
        elif platform == "cuda" and name.startswith("hip/"):
            replaced[name] = _CUDA_HEADERS.get(name, "")

    asked_about = " ".join(t.text for f in cut.files.values() for t in f.directives if "__has_include" in t.text)
    absent = {name for name in outside - replaced.keys() if "." in name and not cut.tree.is_system_header(name)}
    replaced |= {name: "" for name in absent if ".." in name or name.startswith("/")}
    stand_ins = {name: "" for name in absent - replaced.keys() if name not in asked_about} | _STAND_INS
    if _OWN_OPERATORS in replaced.values():
        operators = filter(cut.tree.is_system_header, (f"ATen/ops/{name}.h" for name in sorted(cut.needed)))
        stand_ins[_OWN_OPERATORS] = "".join(f"#include <{name}>\n" for name in ("kscan_tensor.h", *operators))
    return Headers(
        replaced,
        {f"absent/{name}": f"#pragma once\n{text}" for name, text in stand_ins.items()},
        [*_renames(cut, platform), *_implied_includes(cut.needed, platform)],
        _implied_torch_includes(cut.needed) if uses_torch else [],
        uses_torch,
    )


def _renames(cut: Cut, platform: Platform) -> Iterator[str]:
    """What hipify does to the runtime's names, in either direction."""
    theirs, ours = ("hip", "cuda") if platform == "cuda" else ("cuda", "hip")
    irregular = {head.split("(")[0]: f"#define {head} {body}" for head, body in _IRREGULAR[platform].items()}
    for name in sorted(cut.needed):
        if name in irregular:
            yield irregular[name]
        elif re.match(f"{theirs}[A-Z]", name) and not cut.declared(name):
            yield f"#define {name} {ours}{name.removeprefix(theirs)}"


def _implied_includes(needed: Collection[str], platform: Platform) -> Iterator[str]:
    """Headers that the kept code got by way of one that was left out."""
    headers = ["cuda_runtime.h"]
    for header, pattern in (
        ("cuda_fp16.h", r"_*half2?|__(float2half|half2float)\w*"),
        ("cuda_bf16.h", r"\w*_bfloat162?"),
    ):
        if any(re.fullmatch(pattern, name) for name in needed):
            headers.append(header)
    headers = [_HIP_HEADERS[header] for header in headers] if platform == "rocm" else headers
    headers += [name for name in ("vector", "string", "array", "tuple", "optional") if name in needed]
    headers += ["algorithm"] if "std" in needed else []
    return (f"#include <{header}>" for header in headers)


def _implied_torch_includes(needed: Collection[str]) -> list[str]:
    headers = ["c10/util/Exception.h", "c10/util/Half.h", "c10/util/BFloat16.h", "c10/core/ScalarType.h"]
    if any(re.search(r"CUDAStream|getCurrentDeviceProperties|C10_CUDA_|^warp_size$", name) for name in needed):
        headers += ["ATen/cuda/CUDAContextLight.h", "c10/cuda/CUDAStream.h"]
    return [f"#include <{header}>" for header in headers]
