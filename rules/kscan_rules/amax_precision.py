"""An absolute maximum is taken before the value is rounded and stored.

Rounding to half or bfloat16 can go up, so the stored tensor can hold a larger value than its amax. A
scale derived from that amax then overflows the quantised format.

Bad:

```cuda
__global__ void scale(__half* out, float* amax, const float* in, float factor) {
  float value = in[threadIdx.x] * factor;
  amax[threadIdx.x] = fmaxf(amax[threadIdx.x], fabsf(value));
  out[threadIdx.x] = __float2half(value);
}
```

Good:

```cuda
__global__ void scale(__half* out, float* amax, const float* in, float factor) {
  __half stored = __float2half(in[threadIdx.x] * factor);
  amax[threadIdx.x] = fmaxf(amax[threadIdx.x], fabsf(__half2float(stored)));
  out[threadIdx.x] = stored;
}
```

Where the value is scaled before it is stored, as on an FP8 path, the amax before scaling is the right
one and is not reported.
"""

from collections.abc import Iterator

from kscan.explain import describe
from kscan.explain.describe import Fault
from kscan.explain.syntax import Syntax
from kscan.judge.file import FileFacts
from kscan.rule import Rule


def check(file: FileFacts, syntax: Syntax) -> Iterator[Fault]:
    for mismatch in file.maxima_before_rounding():
        maximum, stored = mismatch.maximum, mismatch.stored_type
        launch = maximum.activation.launch if maximum.activation else None
        certain = launch is not None and launch.site is not None and mismatch.is_narrower
        yield Fault(
            maximum.site,
            f"`{describe.quote(syntax, maximum.site)}` takes the maximum before the value is rounded to `{stored}`",
            "the stored value can be larger than this",
            f"round first: take the maximum of the value converted to `{stored}` and back",
            mismatch.seen,
            maximum.activation,
            launch,
            point=mismatch.point,
            confidence="high" if certain else "medium",
            doubt="" if certain else "no launch in the tree shows that the stored type is narrower",
            type=stored,
            related=[
                describe.related(mismatch.rounding.site, "use", "rounded and stored here, unscaled"),
                *describe.launch_notes(syntax, launch),
            ],
        )


RULE = Rule("amax-precision", check)
