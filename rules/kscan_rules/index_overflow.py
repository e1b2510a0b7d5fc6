"""32-bit arithmetic wraps on its way into an address, a length or a bound.

A product of two 32-bit values is computed in 32 bits, whatever it is then stored in. `int` wraps at
2^31, and the access mostly faults. `unsigned`, which includes `blockIdx` and its kin, wraps at 2^32 and
silently reaches the start of the buffer instead. Running offsets wrap the same way. A product of tensor
sizes that becomes a real number, such as the divisor of a mean, is reported with medium confidence.

Bad:

```cuda
__global__ void scale(float* out, int cols) {
  int row = blockIdx.x;
  int64_t start = row * cols;  // widened too late
  out[start + threadIdx.x] *= 2;
}
```

Good:

```cuda
__global__ void scale(float* out, int cols) {
  int row = blockIdx.x;
  int64_t start = static_cast<int64_t>(row) * cols;
  out[start + threadIdx.x] *= 2;
}
```

Widen one operand early in the chain, and the variable that holds the result. That is usually free,
while widening every index can cost an index-bound kernel 40%. A host check of the buffer's size, or a
choice between 32- and 64-bit kernels, also silences the rule.

In Triton, `program_id` has 32 bits, and so has any argument below 2^31. Bad:

```python
@triton.jit
def scale(out, cols, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    tl.store(out + row * cols + tl.arange(0, BLOCK), 2.0)
```

Good:

```python
@triton.jit
def scale(out, cols, BLOCK: tl.constexpr):
    row = tl.program_id(0).to(tl.int64)
    tl.store(out + row * cols + tl.arange(0, BLOCK), 2.0)
```
"""

from collections.abc import Iterator

from kscan.explain import describe
from kscan.explain.describe import Fault
from kscan.explain.syntax import Syntax, Widening
from kscan.judge.file import FileFacts
from kscan.judge.wraps import Wrap, rounds_up
from kscan.rule import Rule


def check(file: FileFacts, syntax: Syntax) -> Iterator[Fault]:
    for wrap in file.wraps:
        if wrap.hazard.kind in ("accumulation", "operation") or (wrap.hazard.kind == "product" and not rounds_up(wrap)):
            yield _fault(syntax, wrap)


def _fault(syntax: Syntax, wrap: Wrap) -> Fault:
    hazard, culprit = wrap.hazard, wrap.culprit
    text, wide = describe.quote(syntax, culprit.site), syntax.wide_type(hazard.site)
    if hazard.limit < culprit.type.maximum:
        message = f"`{text}` can overflow the `int` that it is stored in"
    else:
        message = f"`{text}` can overflow `{culprit.type.name}`" + (
            "" if culprit.type.signed else ", which wraps at 2^32"
        )

    def advice(widening: Widening) -> str:
        if hazard.kind == "accumulation":
            return describe.and_variables(widening, wide, "declare") or f"keep the running offset in `{wide}`"
        when = "before multiplying" if hazard.kind == "product" else "first"
        return f"widen {when}: `{widening.example}`" + describe.and_variables(widening, wide, ", and declare")

    fault = describe.wrap_fault(
        syntax, wrap, message, f"computed in 32 bits, {describe.harm(wrap.use)}", advice, culprit.site
    )
    for operand in culprit.operands:
        # The declaration is news only where it is far from the arithmetic.
        declared = operand.declared
        if declared and declared.role == "field":
            fault.related.append(describe.related(declared, "declaration", f"declared `{operand.type.name}` here"))
    return fault


RULE = Rule("index-overflow", check)
