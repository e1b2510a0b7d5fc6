"""A host `min` or `max` meets HIP's `int` overload with operands that do not fit it.

On the host, HIP declares `min` and `max` for `int` alone, so 64-bit and floating-point operands are
truncated with no warning: `::min(int64_t(3221225472), int64_t(128))` is -1073741824. PyTorch's hipify
rewrites the exact text `std::min(` and `std::max(` to that overload in `.cu` and `.cuh` files. Device
code keeps its types.

Bad:

```cuda
int64_t threads_for(const at::Tensor& x) {
  return min(x.numel(), int64_t(128));
}
```

Good:

```cuda
int64_t threads_for(const at::Tensor& x) {
  return std::min<int64_t>(x.numel(), 128);
}
```

An explicit template argument escapes the rewrite. The rule applies where the code is built for ROCm, and
to `std::min(` only in projects built on torch. `-D __HIP_DEFINE_EXTENDED_HOST_MIN_MAX__=1` turns it off.
"""

import re
from collections.abc import Iterator

from kscan.explain import describe
from kscan.explain.describe import Fault
from kscan.explain.syntax import Syntax, edit
from kscan.judge.file import FileFacts
from kscan.rule import Rule

_CALLEE = re.compile(r"(?:std)?(?:::)?(min|max)")


def check(file: FileFacts, syntax: Syntax) -> Iterator[Fault]:
    for overload in file.host_extremes():
        hazard = overload.hazard
        match = _CALLEE.match(file.unit.source.text, hazard.site.node.lo)
        assert match is not None
        name, wide = match[1], overload.operand_type
        how = "hipify turns this into" if match[0].startswith("std") else "this is"
        yield Fault(
            hazard.site,
            f"on ROCm, `{describe.quote(syntax, hazard.site)}` truncates its `{wide}` operands to `int`",
            f"{how} HIP's host `{name}(int, int)`",
            f"write `std::{name}<{wide}>(...)`",
            overload.seen,
            hazard.activation,
            evidence=overload.evidence,
            doubt="the operands are floating point, and their values are not known",
            type="int",
            fix=(edit(hazard.site.unit, match.start(), match.end(1), f"std::{name}<{wide}>"),),
            hazard=hazard,
        )


RULE = Rule("hip-minmax", check)
