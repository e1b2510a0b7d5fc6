"""The pre-pass, the macro expander and the lowering, as one function to fuzz."""

from contextlib import suppress

from kscan.errors import LimitExceeded
from kscan.frontend.directives import preprocess
from kscan.frontend.lower import lower
from kscan.frontend.mask import mask
from kscan.frontend.outline import outline
from kscan.source import decode


def run_front_end(data):
    """Return the declarations. A stated limit is the only reason for which any input may be refused."""
    text, declarations = decode(data), []
    with suppress(LimitExceeded):
        file = preprocess(mask(text), {"USE_ROCM": ""}, {"USE_ROCM"})
        assert len(file.text) == len(text), "the pre-pass moved an offset"

        def find(name, _offset):
            return file.macros[name][-1] if name in file.macros else None

        for chunk in outline(file.text):
            assert 0 <= chunk.start < chunk.stop <= len(text), "a chunk lies outside the file"
            declarations += lower(file, chunk, find, "kernel void" in text)
    return declarations
