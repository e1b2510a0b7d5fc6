"""Where the failing inputs begin, as `fails when` states it."""

import pytest


@pytest.mark.parametrize(
    ("launch", "offset", "threshold"),
    [
        ("clear<<<rows % 2 == 0 ? rows / 2 : rows, 1>>>(x, width)", "row * width", "rows * width > 2^31"),
        ("if (width <= 7) clear<<<rows, 1>>>(x, width)", "row * width * width", "rows * width * width > 2^31"),
    ],
)
def test_neither_a_remainder_nor_a_small_size_misleads_a_threshold(example, launch, offset, threshold):
    witness = example(f"""
        __global__ void clear(float* x, int width) {{ const int row = blockIdx.x; x[{offset}] = 0; }}
        void f(float* x, int rows, int width) {{ {launch}; }}
    """)
    assert witness.threshold == threshold


def test_a_threshold_does_not_count_a_tensor_of_which_some_extents_are_read(example):
    witness = example("""
        __global__ void clear(float* x, int step) { x[int(blockIdx.x) * step] = 0; }
        void launch(float* x, int rows, int step) { clear<<<rows, 1>>>(x, step); }
        void f(at::Tensor gates, float* out) { launch(out, gates.size(0) + 1, gates.size(1) * 2); }
    """)
    assert witness.threshold == "gates.size(0) * gates.size(1) >= 2^30"
