"""How likely anyone is to run an example."""

import pytest


@pytest.mark.parametrize(("first", "rarity"), [("blockIdx.y", "ordinary"), ("int64_t(blockIdx.y)", "unusual")])
def test_a_fault_within_one_sample_is_less_likely_than_one_across_a_batch(scan_files, first, rarity):
    code = f"""
        __global__ void clear(float* x, int channels, int height, int width) {{
          x[{first} * (channels * height * width)] = 0;
        }}
        void f(float* x, int batch, int channels, int height, int width) {{
          if (batch > 65535) return;
          clear<<<dim3(1, batch), 1>>>(x, channels, height, width);
        }}
    """
    assert [finding.witness.rarity for finding in scan_files({"k.cu": code})] == [rarity]


@pytest.mark.parametrize(("buffer", "rarity"), [("values", "ordinary"), ("points", "odd")])
def test_a_billion_points_are_less_likely_than_a_billion_elements(example, buffer, rarity):
    code = f"""
        __global__ void clear(char* {buffer}, int n) {{ if (int i = blockIdx.x; i < n) {buffer}[i * 4] = 0; }}
        void f(char* {buffer}, int n) {{ clear<<<n, 1>>>({buffer}, n); }}
    """
    assert example(code).rarity == rarity


def test_a_count_that_fails_only_just_below_its_limit_is_odd(example):
    witness = example("""
        __global__ void visit(int count);
        void f(int count) { visit<<<(count + 255) / 256, 256>>>(count); }
    """)
    assert witness.rarity == "odd"
