"""Names that nothing in the tree declares."""

from __future__ import annotations

import re

from kscan.cpp.index.units import is_default_size
from kscan.cpp.ir import nodes as ir
from kscan.cpp.machine.machine import Machine
from kscan.cpp.resolve import constants
from kscan.symbolic import inputs, terms
from kscan.symbolic.integers import INT32
from kscan.symbolic.values import Int, Unknown, Value

_LARGEST_TUNING = 256
_CONSTANT = re.compile(r"k?[A-Z]")


def value(m: Machine, name: ir.Name) -> Value:
    """In a kernel with no launch, a macro-like one is a size passed with -D."""
    word = name.parts[-1]
    on_its_own = m.launch is not None and m.launch.site is None
    key = (name.parts, on_its_own)
    if key not in m.memo.undeclared:
        macro = m.scope.unit.macro(word, name.lo)
        value: Value = Unknown("::".join(name.parts), undeclared=True, is_constant=len(name.parts) > 1)
        if isinstance(value, Unknown) and m.launch is not None and name.parts[1:] and _CONSTANT.match(word):
            value.type = INT32
        if constant := constants.fallback(m, word):
            value = constant
        elif on_its_own and len(name.parts) == 1 and word.isupper() and len(word) > 1:
            value = inputs.integer(m, word, INT32, "scalar")
            assert isinstance(value.term, terms.Symbol)
            if m.models.is_a("tuning_macros", word):
                value.term.usual = min(value.term.usual, _LARGEST_TUNING)
            # A literal's type grows with its value.
            value.term.high = terms.HUGE
            value.term.kind = "scalar"
            m.seen.defines[word] = value.term
        elif macro is not None and is_default_size(macro):
            value = Int(terms.const(int(macro.body[0])), INT32)
        m.memo.undeclared[key] = value
    return m.memo.undeclared[key]
