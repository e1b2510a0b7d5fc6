import torch
import triton
import triton.language as tl


@triton.jit
def scale_rows_kernel(x_ptr, stride, cols, factor, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    col = tl.arange(0, BLOCK)
    at = x_ptr + row * stride + col
    tl.store(at, tl.load(at, mask=col < cols) * factor, mask=col < cols)


def scale_rows(x: torch.Tensor, factor: float) -> None:
    rows, cols = x.shape
    scale_rows_kernel[(rows,)](x, x.stride(0), cols, factor, BLOCK=triton.next_power_of_2(cols))
