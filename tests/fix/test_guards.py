import re
import shutil
import subprocess

import pytest

FILL = """
    __global__ void fill(float* out, int cols) {
      int row = blockIdx.x;
      out[row * cols + threadIdx.x] = 1;
    }
    void run(float* out, int rows, int cols) {
      BEFORE
      fill<<<rows, 256>>>(out, cols);
    }
"""
CLEAR = """
    __global__ void clear(float* out) { out[blockIdx.y] = 0; }
    void run(float* out, int rows, bool wanted) {
      dim3 grid(1, rows);
      LAUNCH
    }
"""


@pytest.mark.parametrize(
    ("header", "before", "check"),
    [
        ("#include <torch/extension.h>", "", r'TORCH_CHECK\(.* <= 2147483392,\s+"fill indexes in 32 bits.*2\^31'),
        ("", "GGML_ASSERT(cols > 0);", r'GGML_ASSERT\(.* <= 2147483392 &&\s+"fill indexes'),
        ("", 'CHECK(cols > 0) << "empty";', r'CHECK\(.* <= 2147483392\) <<\s+"fill indexes'),
        ("", "CUDA_CHECK(cudaSetDevice(0));", r"if \(.* > 2147483392\)\s+throw std::length_error"),
    ],
)
def test_one_check_in_the_projects_own_macro_makes_the_kernel_safe(fixed, header, before, check):
    project = fixed({"k.cu": header + FILL.replace("BEFORE", before)}, fix_with="guard")
    assert len(re.findall(check, project["k.cu"])) == 1
    after = project.scan()
    assert not after.findings
    assert after.summary.kernels_faulty == 0


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_the_check_refuses_exactly_the_inputs_that_overflow(fixed, tmp_path):
    project = fixed({"k.cu": FILL.replace("BEFORE", "")}, fix_with="guard")
    assert project.scan().summary.kernels_safe == 1
    inputs = [
        (0, 0),
        (1, 2**31 - 1),
        (2, 2**31 - 256),
        (2, 2**31 - 255),
        (32768, 65536),
        (32769, 65536),
        (2**31 - 1,) * 2,
    ]
    host = re.sub(r"__global__.*?\n}|fill<<<.*?;", "", project["k.cu"], flags=re.DOTALL)
    calls = "".join(f"try {{ run(0, {r}, {c}); putchar('y'); }} catch (...) {{ putchar('n'); }}" for r, c in inputs)
    (tmp_path / "host.c++").write_text(f"#include <cstdio>\n{host}int main() {{ {calls} }}")
    subprocess.run(["g++", "-ftrapv", "host.c++", "-o", "host"], check=True)
    said = subprocess.run(["./host"], capture_output=True, text=True, check=True).stdout
    assert said == "".join("yn"[(rows - 1) * cols + 255 >= 2**31] for rows, cols in inputs)


def test_a_product_of_three_is_checked_in_a_type_that_cannot_wrap(fixed):
    source = """
        __global__ void k(float* out, int n) { if (threadIdx.x < n) out[n - 1] = 1; }
        void run(float* out, int a, int b, int c) {
          int n = a * b * c;
          k<<<1, 256>>>(out, n);
        }
    """
    project = fixed({"k.cu": source}, fix_with="guard")
    assert "if (static_cast<double>(a) * b * c > 2147483647)" in project["k.cu"]
    assert not project.scan().findings


def test_a_launch_limit_is_checked_only_where_the_launch_happens(fixed):
    launch = "if (wanted) {\n        clear<<<grid, 1>>>(out);\n      }"
    project = fixed({"k.cu": CLEAR.replace("LAUNCH", launch)}, fix_with="guard")
    assert "if (wanted) {\n    if (grid.y > 65535)" in project["k.cu"]
    assert not project.scan().findings


def test_no_check_refuses_an_input_that_would_not_be_launched(fixed):
    project = fixed({"k.cu": CLEAR.replace("LAUNCH", "if (wanted) clear<<<grid, 1>>>(out);")}, fix_with="guard")
    assert "refuse only what fails" in project.withheld


def test_a_limit_of_one_platform_is_checked_on_that_platform(fixed):
    project = fixed({"k.cu": CLEAR.replace("LAUNCH", "clear<<<grid, 1>>>(out);")}, fix_with="guard", target="both")
    assert "#ifndef __HIP_PLATFORM_AMD__\n  if (grid.y > 65535)" in project["k.cu"]
    assert not project.scan().findings


def test_a_branch_in_the_kernel_exempts_the_inputs_that_skip_the_fault(fixed):
    source = (
        FILL.replace("BEFORE", "")
        .replace("out[row", "if (mode == 2) out[row")
        .replace("int cols)", "int cols, int mode)")
    )
    project = fixed({"k.cu": source.replace("(out, cols)", "(out, cols, mode)")}, fix_with="guard")
    assert "if (mode == 2 && " in project["k.cu"]
    assert not project.scan().findings


def test_an_index_that_is_loaded_has_no_check(fixed):
    source = """
        __global__ void k(float* out, const int* rows, int cols) { out[rows[blockIdx.x] * cols] = 1; }
        void run(at::Tensor x, at::Tensor rows) { k<<<8, 1>>>(x.data_ptr<float>(), rows.data_ptr<int>(), x.stride(0)); }
    """
    assert "has no name for a size" in fixed({"k.cu": source}, fix_with="guard").withheld


OPERATOR = """
    #include <torch/extension.h>
    template <class T> __global__ void fill(T* out, int cols) { out[(int)blockIdx.x * cols] = 1; }
    template <class T> __global__ void pad(T* out, int width) { out[(int)blockIdx.x * width] = 0; }
    template <class T> static void launch(T* out, int blocks, int width) {
      pad<<<blocks, 1>>>(out, width);
    }
    void run(at::Tensor x, int rows, int cols, int padded) {
      TORCH_CHECK(rows > 0, "no rows");
      // Start from zero.
      x.zero_();
      BETWEEN
      AT_DISPATCH_FLOATING_TYPES(x.scalar_type(), "run", [&] {
        fill<<<rows, 1>>>(x.data_ptr<scalar_t>(), cols);
        launch(x.data_ptr<scalar_t>(), rows, padded);
      });
    }
"""


def test_the_limits_of_an_entrys_kernels_are_one_check_below_its_own(fixed):
    project = fixed({"k.cu": OPERATOR.replace("BETWEEN", "")}, fix_with="guard")
    check = re.search(r'"no rows"\);\n  TORCH_CHECK\(([^;]*);\n  // Start from zero', project["k.cu"])
    assert check and "cols" in check[1] and "padded" in check[1]
    assert project["k.cu"].count("TORCH_CHECK") == 2
    assert not project.scan().findings


@pytest.mark.parametrize(
    "between",
    [
        "if (x.dim() == 7) return;",
        "rows = rows + 1;",
        "std::swap(cols, padded);",
        "#if 1\n      x.zero_();\n#endif",
    ],
)
def test_a_check_stays_below_what_could_change_its_answer(fixed, between):
    text = fixed({"k.cu": OPERATOR.replace("BETWEEN", between)}, fix_with="guard")["k.cu"]
    assert text.index(between.splitlines()[-1]) < text.index("(the limit is")


def test_a_launcher_with_two_callers_keeps_its_check(fixed):
    other = "void again(float* out, int rows, int width) { launch(out, rows, width); }"
    project = fixed({"k.cu": OPERATOR.replace("BETWEEN", "") + other}, fix_with="guard")
    assert re.search(r"int width\) {\n *TORCH_CHECK\([^;]*pad indexes", project["k.cu"])
    assert not project.scan().findings


def test_branches_that_all_launch_or_refuse_share_one_check(fixed):
    macro = "#include <cassert>\n#define CLEAR_AS(n) if (rows > n) { clear<<<grid, 1>>>(out); } else { assert(0); }\n"
    launch = "if (wanted) { CLEAR_AS(0) } else if (out) { CLEAR_AS(1) } else { throw 1; }"
    project = fixed({"k.cu": macro + CLEAR.replace("LAUNCH", launch)}, fix_with="guard")
    assert project["k.cu"].startswith("#include <cassert>\n#include <stdexcept>\n")
    assert project["k.cu"].count("grid.y > 65535") == 1
    assert project["k.cu"].index("grid.y > 65535") < project["k.cu"].index("if (wanted)")


def test_a_constant_in_a_lambda_does_not_make_it_a_constant_expression(fixed):
    launch = "BOOL_SWITCH(wanted, [&] { constexpr int threads = 32; clear<<<grid, threads>>>(out); });"
    switch = "#define BOOL_SWITCH(on, ...) [&] { if (on) return __VA_ARGS__(); else return __VA_ARGS__(); }()\n"
    project = fixed({"k.cu": switch + CLEAR.replace("LAUNCH", launch)}, fix_with="guard")
    assert "grid.y > 65535" in project["k.cu"]
    assert not project.scan().findings


@pytest.mark.parametrize(
    "launch",
    [
        "AT_CUDA_CHECK(cudaGetLastError());\n  clear<<<grid, 32>>>(out);",
        "void* given[] = {&out};\n  AT_CUDA_CHECK(\n    cudaLaunchKernel((void*)clear, grid, 32, given));",
    ],
)
def test_a_check_does_not_go_inside_a_macro_that_stands_for_its_argument(fixed, launch):
    code = fixed({"k.cu": CLEAR.replace("LAUNCH", launch)}, fix_with="guard")["k.cu"]
    assert "65535" in code
    assert re.search(r"AT_CUDA_CHECK\(\s*cuda", code)


def test_a_check_stays_inside_the_braces_of_a_case(fixed):
    launch = "switch (rows % 2) {\n    case 0: {\n      clear<<<grid, 32>>>(out);\n    } break;\n  }"
    assert re.search(
        r"case 0: \{\s+if \(grid.y", fixed({"k.cu": CLEAR.replace("LAUNCH", launch)}, fix_with="guard")["k.cu"]
    )


def test_a_grid_that_a_wrapper_takes_in_a_struct_is_checked_by_its_caller(fixed):
    wrapper = """
    struct Config { dim3 grid, block; Config(dim3 g, dim3 b) : grid(g), block(b) {} };
    template <class K, class... A> void go(K kernel, const Config& c, A... a) { kernel<<<c.grid, c.block>>>(a...); }
    """
    launch = "const Config config = Config(grid, 32);\n      go(clear, config, out);"
    project = fixed({"k.cu": wrapper + CLEAR.replace("LAUNCH", launch)}, fix_with="guard")
    assert "config.grid.y > 65535" in project["k.cu"]
    assert not project.scan().findings
