"""A 32-bit counter cannot reach its bound, or its step or round-up wraps although the count fits.

An `int` counter never reaches a 64-bit bound above 2^31. Less plainly, a count that does fit can still
wrap the loop: the last step of a grid-stride loop goes past it by up to a whole grid, and
`(n + block - 1) / block` by up to a block.

Bad:

```cuda
__global__ void fill(float* out, int64_t n) {
  for (int i = threadIdx.x; i < n; i += blockDim.x) out[i] = 1;
}
```

Good:

```cuda
__global__ void fill(float* out, int64_t n) {
  for (int64_t i = threadIdx.x; i < n; i += blockDim.x) out[i] = 1;
}
```

A step below 65,536 is not reported, since only counts within that distance of the limit would wrap.

In Triton, a `for` counter is as wide as its bounds, but a `while` counter keeps the type that it starts with. Bad:

```python
@triton.jit
def fill(out, n):
    i = 0
    while i < n:
        tl.store(out + i, 1.0)
        i += 1

def launch(out):
    fill[(1,)](out, out.numel())
```

Good:

```python
@triton.jit
def fill(out, n):
    i = tl.cast(0, tl.int64)
    while i < n:
        tl.store(out + i, 1.0)
        i += 1

def launch(out):
    fill[(1,)](out, out.numel())
```
"""

from collections.abc import Iterator
from functools import partial

from kscan.explain import describe
from kscan.explain.describe import Fault
from kscan.explain.syntax import Syntax, Widening
from kscan.judge.file import FileFacts
from kscan.judge.wraps import rounds_up
from kscan.rule import Rule


def check(file: FileFacts, syntax: Syntax) -> Iterator[Fault]:
    for wrap in file.wraps:
        hazard = wrap.hazard
        if hazard.kind not in ("counter", "step", "round-up") and not rounds_up(wrap):
            continue
        text, wide = describe.quote(syntax, hazard.site), syntax.wide_type(hazard.site)
        narrow = "int" if hazard.limit < hazard.type.maximum else hazard.type.name
        advice = partial(_count_wide, wide)
        if hazard.kind == "counter":
            message, label = f"the `{narrow}` counter in `{text}` cannot reach its bound", "the counter wraps first"
        elif hazard.kind == "step":
            message, label = (
                f"the step `{text}` can overflow `{narrow}`",
                "the last step wraps, although the count fits",
            )
        else:
            message, label = f"rounding up in `{text}` can overflow `{narrow}`", "wraps although the count fits"
            advice = partial(_widen_first, wide)
        yield describe.wrap_fault(syntax, wrap, message, label, advice)


def _count_wide(wide: str, widening: Widening) -> str:
    return describe.and_variables(widening, wide, "declare") or f"count in `{wide}`"


def _widen_first(wide: str, widening: Widening) -> str:
    return f"widen first: `{widening.example}`" + describe.and_variables(widening, wide, ", and declare")


RULE = Rule("loop-overflow", check)
