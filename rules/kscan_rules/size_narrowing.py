"""A 64-bit count, stride or offset lands in 32 bits.

C++ narrows without a word: in a local, a struct field, an array element, a cast, a return value, a kernel
parameter or an `int` template parameter. From 2^31 on the value turns negative, so loops do not run and
guards let everything through. A narrowed argument is reported at the parameter.

Bad:

```cuda
__global__ void fill(float* out, int n);

void launch(at::Tensor out) {
  int n = out.numel();
  fill<<<1024, 256>>>(out.data_ptr<float>(), n);
}
```

Good:

```cuda
__global__ void fill(float* out, int64_t n);

void launch(at::Tensor out) {
  int64_t n = out.numel();
  fill<<<1024, 256>>>(out.data_ptr<float>(), n);
}
```

Keep the value in 64 bits, or refuse what does not fit before it is narrowed. A check of the narrowed
value comes too late.

In Triton, `.to(tl.int32)` narrows, and so does a parameter that is annotated `tl.int32` or plain `int`. Bad:

```python
@triton.jit
def fill(out, n: int, BLOCK: tl.constexpr):
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offsets, 1.0, mask=offsets < n)

def launch(out):
    fill[(triton.cdiv(out.numel(), 1024),)](out, out.numel(), 1024)
```

Good:

```python
@triton.jit
def fill(out, n: tl.int64, BLOCK: tl.constexpr):
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offsets, 1.0, mask=offsets < n)

def launch(out):
    fill[(triton.cdiv(out.numel(), 1024),)](out, out.numel(), 1024)
```
"""

from collections.abc import Iterator
from functools import partial

from kscan.explain import describe
from kscan.explain.describe import Fault
from kscan.explain.syntax import Syntax, Widening
from kscan.judge.file import FileFacts
from kscan.rule import Rule


def check(file: FileFacts, syntax: Syntax) -> Iterator[Fault]:
    for wrap in file.wraps:
        hazard = wrap.hazard
        if hazard.kind != "narrowing" or hazard.source is None:
            continue
        value, narrow, wide = describe.quote(syntax, hazard.source), hazard.type.name, syntax.wide_type(hazard.site)
        is_parameter = hazard.site.role == "parameter"
        message = f"`{value}` may not fit `{narrow}`"
        if is_parameter:
            argument = "a forwarded argument" if syntax.is_forwarded(hazard.source) else f"the argument `{value}`"
            message = f"{argument} may not fit the `{narrow}` parameter `{describe.quote(syntax, hazard.site)}`"
        label = f"narrowed to 32 bits, {describe.harm(wrap.use)}"
        fault = describe.wrap_fault(syntax, wrap, message, label, partial(_advice, wide, hazard.limit))
        if is_parameter and not describe.same_line(hazard.source, hazard.site):
            fault.related.insert(0, describe.related(hazard.source, "argument", "the wider value is passed here"))
        for holder in hazard.holders[:1]:
            if not describe.same_line(holder, hazard.site):
                fault.related.append(describe.related(holder, "declaration", f"declared `{narrow}` here"))
        yield fault


def _advice(wide: str, limit: int, widening: Widening) -> str:
    keep = describe.and_variables(widening, wide, "declare") or f"keep it in `{wide}`"
    return f"{keep}, or first check that it is at most {limit}"


RULE = Rule("size-narrowing", check)
