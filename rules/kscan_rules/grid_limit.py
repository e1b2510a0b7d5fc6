"""A launch dimension that grows with the data passes the device's limit.

CUDA allows 2^31 - 1 blocks along x, but only 65,535 along y and z, and 1,024 threads in a block,
at most 64 along z. A larger launch fails with "invalid configuration argument", or does nothing if nobody
checks for errors. The rule is for CUDA builds alone: ROCm reports similar limits, but many AMD GPUs go past them.

Bad:

```cuda
__global__ void clear(float* out, int cols);

void launch(float* out, int rows, int cols) {
  clear<<<dim3(1, rows), 256>>>(out, cols);
}
```

Good:

```cuda
__global__ void clear(float* out, int rows, int cols);

void launch(float* out, int rows, int cols) {
  clear<<<dim3(1, std::min<int>(rows, 65535)), 256>>>(out, rows, cols);  // the kernel strides over rows
}
```

Put the large dimension on x, clamp it and loop in the kernel, or launch in chunks.

Triton checks no limit itself, so the same ones hold. Bad:

```python
@triton.jit
def clear(out, cols):
    row, col = tl.program_id(1).to(tl.int64), tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(out + row * cols + col, 0.0, mask=col < cols)

def launch(out):
    rows, cols = out.shape
    clear[(triton.cdiv(cols, 128), rows)](out, cols)
```

Good:

```python
@triton.jit
def clear(out, cols):
    row, col = tl.program_id(0).to(tl.int64), tl.program_id(1) * 128 + tl.arange(0, 128)
    tl.store(out + row * cols + col, 0.0, mask=col < cols)

def launch(out):
    rows, cols = out.shape
    clear[(rows, triton.cdiv(cols, 128))](out, cols)
```
"""

from collections.abc import Iterator

from kscan.explain import describe
from kscan.explain.describe import Fault
from kscan.explain.syntax import Syntax
from kscan.judge import confidence
from kscan.judge.file import FileFacts
from kscan.rule import Rule
from kscan.symbolic.grids import MAX_GRID


def check(file: FileFacts, syntax: Syntax) -> Iterator[Fault]:
    for excess in file.launches_past("cuda"):
        limit = excess.evidence.question.limit
        if limit == MAX_GRID[0] and excess.evidence.witness.bytes < limit:
            excess.evidence.lower("low", "it takes more blocks than the input has bytes")
        if limit == MAX_GRID[1]:
            confidence.weigh_blocks(excess.launch, excess.evidence)
        of_block = "block" in excess.what
        if of_block:
            confidence.weigh_block(excess.launch, excess.evidence)
        unit = "threads" if of_block else "blocks"
        remedy = (
            "clamp it and loop in the kernel"
            if limit != MAX_GRID[1]
            else "move it to grid.x, or clamp it and loop in the kernel"
        )
        yield describe.launch_fault(
            syntax,
            excess,
            f"{excess.what} of `{excess.launch.kernel}` can pass the limit of {limit:,} {unit}",
            "the launch fails",
            remedy,
            axis="" if of_block else excess.what[-1],
        )


RULE = Rule("grid-limit", check)
