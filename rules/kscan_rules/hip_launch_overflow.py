"""Grid times block reaches 2^32 in one dimension, which ROCm refuses or silently wraps.

HIP counts a launch in threads, in 32 bits for each dimension. ROCm 5.6 to 6.3 refuse a larger one. ROCm
7.2 wraps it: `<<<M, 512>>>` runs only M mod 2^23 blocks, and the other rows are never written. With a
block for each row, this needs far fewer than 2^32 elements.

Bad:

```cuda
__global__ void row_sums(float* out, const float* in, int64_t rows, int64_t cols);

void launch(float* out, const float* in, int64_t rows, int64_t cols) {
  row_sums<<<rows, 512>>>(out, in, rows, cols);
}
```

Good:

```cuda
__global__ void row_sums(float* out, const float* in, int64_t rows, int64_t cols);

void launch(float* out, const float* in, int64_t rows, int64_t cols) {
  row_sums<<<std::min<int64_t>(rows, 65536), 512>>>(out, in, rows, cols);  // the kernel strides over rows
}
```

The rule applies where the code is built for ROCm: by `--target` or the config, else where the tree has
`.hip` files, HIP includes, `USE_ROCM` or `__HIP_PLATFORM_*`, and no CMake build for CUDA alone.

For Triton it applies by `--target` or the config alone, and a block has `num_warps` warps. Bad:

```python
@triton.jit
def clear(out, rows):
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        tl.store(out + row, 0.0)

def launch(out):
    clear[(len(out),)](out, len(out), num_warps=8)
```

Good:

```python
@triton.jit
def clear(out, rows):
    for row in range(tl.program_id(0), rows, tl.num_programs(0)):
        tl.store(out + row, 0.0)

def launch(out):
    clear[(min(len(out), 65536),)](out, len(out), num_warps=8)
```
"""

from collections.abc import Iterator

from kscan.explain import describe
from kscan.explain.describe import Fault
from kscan.explain.syntax import Syntax
from kscan.judge import confidence, examples
from kscan.judge.file import FileFacts
from kscan.rule import Rule


def check(file: FileFacts, syntax: Syntax) -> Iterator[Fault]:
    for excess in file.launches_past("rocm"):
        confidence.weigh_threads(excess.launch, excess.evidence)
        axis, launch, evidence = excess.what, excess.launch, excess.evidence
        point = examples.point_of(evidence)
        grid, block = (evidence.value(shape["xyz".index(axis)], point) for shape in (launch.grid, launch.block))
        yield describe.launch_fault(
            syntax,
            excess,
            f"on ROCm, grid.{axis} * block.{axis} of `{launch.kernel}` can reach 2^32",
            f"{grid:,} blocks of {block:,} threads: ROCm refuses this, or runs only some of them",
            f"clamp grid.{axis} so that the product stays below 2^32, and loop over the rest in the kernel",
            axis,
        )


RULE = Rule("hip-launch-overflow", check)
