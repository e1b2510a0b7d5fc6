"""Show on an NVIDIA GPU what ROCm does with a launch of 2^32 threads or more.

The call is captured in a CUDA graph, its oversized launches get the grid that ROCm would run, and the graph is
replayed. The installed kernels run unchanged, and nothing is compiled.
"""

from __future__ import annotations

import ctypes
from typing import Any

import torch

from kscan_validate.operator.cases import Experiment, Result
from kscan_validate.operator.profiling import error_text
from kscan_validate.operator.script import CHUNK_ELEMENTS, TOLERANCE, Size, Tensors, load_steps
from kscan_validate.rocm import wrapped_grid

_KERNEL_NODE = 0


class _KernelNode(ctypes.Structure):
    """`CUDA_KERNEL_NODE_PARAMS_v2` of the driver's API."""

    _fields_ = (
        ("function", ctypes.c_void_p),
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_bytes", ctypes.c_uint),
        *((name, ctypes.c_void_p) for name in ("arguments", "extra", "kernel", "context")),
    )


def simulate_rocm(experiment: Experiment, size: Size) -> str:
    """A sentence of evidence: where the results first go wrong, or why that could not be shown."""
    compared = [result for result in experiment.results if result.law == "repeats"]
    if not compared:
        return "not made, since no result has a reference"
    make, call = load_steps(experiment, "cuda")
    try:
        want = call(1, **make(1))
        got = _replayed_with_wrapped_grids(call, make(size.copies), size)
        indices = {each.expression: first_wrong(got[each.expression], want[each.expression], each) for each in compared}
    except Exception as error:  # a call that waits for the GPU cannot be captured, and torch before 2.8 keeps no graph
        return f"not made: {error_text(error)[:120]}"
    wrong = [f"{name}[{', '.join(map(str, index))}]" for name, index in indices.items() if index]
    outcome = (
        f"the first wrong element is {wrong[0]}"
        if wrong
        else "the results are still right, as they are when a kernel strides over its grid"
    )
    return f"with the wrapped grid launched on this GPU in ROCm's place, {outcome}"


def first_wrong(got: torch.Tensor, want: torch.Tensor, result: Result) -> tuple[int, ...]:
    """The index of an element in the first row, along the tiled dimension, that does not repeat `want`."""
    want = want.detach().movedim(result.dim, 0)
    tolerance = TOLERANCE * want.float().abs().max() if want.is_floating_point() else 0
    tiles = torch.unflatten(got.detach().movedim(result.dim, 0), 0, (-1, len(want)))
    step = max(1, CHUNK_ELEMENTS // want.numel())
    for start in range(0, len(tiles), step):
        is_right = (tiles[start : start + step].float() - want.float()).abs_() <= tolerance
        if not is_right.all():
            position = is_right.flatten().byte().argmin()
            copy, row, *rest = map(int, torch.unravel_index(position.cpu(), is_right.shape))
            rest.insert(result.dim, (start + copy) * len(want) + row)
            return tuple(rest)
    return ()


def _replayed_with_wrapped_grids(call: Any, inputs: Tensors, size: Size) -> Tensors:
    graph = torch.cuda.CUDAGraph(keep_graph=True)
    spare = size.bytes - sum(tensor.untyped_storage().nbytes() for tensor in inputs.values())
    with torch.cuda.graph(graph):
        # All that the call allocates comes from this, so no buffer still holds what an earlier run left in it.
        torch.full((max(0, spare),), 255, dtype=torch.uint8, device="cuda")
        results: Tensors = call(size.copies, **inputs)
    _wrap_grids(ctypes.c_void_p(graph.raw_cuda_graph()))
    graph.replay()
    torch.cuda.synchronize()
    return results


def _wrap_grids(graph: ctypes.c_void_p) -> None:
    driver = ctypes.CDLL("libcuda.so.1")

    def ask(name: str, *arguments: object) -> None:
        if status := getattr(driver, name)(*arguments):
            raise RuntimeError(f"{name} returned {status}")

    count, kind, launch = ctypes.c_size_t(), ctypes.c_int(), _KernelNode()
    ask("cuGraphGetNodes", graph, None, ctypes.byref(count))
    nodes = (ctypes.c_void_p * count.value)()
    ask("cuGraphGetNodes", graph, nodes, ctypes.byref(count))
    for node in map(ctypes.c_void_p, nodes):
        ask("cuGraphNodeGetType", node, ctypes.byref(kind))
        if kind.value == _KERNEL_NODE:
            ask("cuGraphKernelNodeGetParams_v2", node, ctypes.byref(launch))
            if (grid := wrapped_grid(launch.grid, launch.block)) != tuple(launch.grid):
                launch.grid = grid
                ask("cuGraphKernelNodeSetParams_v2", node, ctypes.byref(launch))
