"""In an extension, code that no binding leads to is of low confidence."""

import pytest

KERNEL = """
    template <typename T> __global__ void clear(T* x, int cols) { x[blockIdx.x * cols] = 0; }
    __global__ void other(float* x) {}
    void bound(at::Tensor x) { other<<<1, 1>>>(x.data_ptr<float>()); CALL }
    PYBIND11_MODULE(ops, m) { m.def("bound", &bound); }
"""
LAUNCH = "(at::Tensor x) { clear<<<x.size(0), 1>>>(x.data_ptr<float>(), x.size(1)); }"


@pytest.mark.parametrize(
    ("code", "call", "is_shown"),
    [
        ("", "", False),
        (f"void launch{LAUNCH}", "", False),
        (f"void launch{LAUNCH}", "launch(x);", True),
        (f"struct Op {{ void launch(at::Tensor x); }};\nvoid Op::launch{LAUNCH}", "", False),
        (f"struct Op {{ void launch(at::Tensor x); }};\nvoid Op::launch{LAUNCH}", "Op().launch(x);", True),
        (
            f"struct Op : lib::Base {{ void launch(at::Tensor x) override; }};\nvoid Op::launch{LAUNCH}",
            "add<Op>();",
            True,
        ),
        (f"struct Op {{ void launch(at::Tensor x); }};\nvoid Op::launch{LAUNCH}", "lib::Other().launch(x);", False),
        (f'extern "C" void launch{LAUNCH}', "", True),
    ],
)
def test_only_what_can_run_is_shown(scan_files, code, call, is_shown):
    source = KERNEL.replace("void bound", code + "\nvoid bound").replace("CALL", call)
    assert any(finding.line == 2 for finding in scan_files({"k.cu": source})) == is_shown


@pytest.mark.parametrize(("switch", "is_shown"), [("0", False), ("1", True)])
def test_a_switch_that_a_header_sets_decides_its_branch(scan_files, switch, is_shown):
    source = """#include "config.h"
        __global__ void clear(float* x, int cols) { x[blockIdx.x * cols] = 0; }
        void launch(float* x, int rows, int cols) {
        #if !UNCHECKED
          if (rows > 99 || cols > 99) return;
        #endif
          clear<<<rows, 1>>>(x, cols);
        }
    """
    assert bool(list(scan_files({"k.cu": source, "config.h": f"#define UNCHECKED {switch}\n"}))) == is_shown


@pytest.mark.parametrize(("folder", "is_shown"), [("csrc/include", False), ("include", True)])
def test_a_device_helper_that_nothing_calls_is_shown_only_if_it_is_installed(scan_files, folder, is_shown):
    helper = "__device__ float at(const float* x, int row, int cols) { return x[row * cols]; }\n"
    module = '#include "helpers.cuh"\nvoid bound() {}\nPYBIND11_MODULE(ops, m) { m.def("bound", &bound); }\n'
    assert bool(scan_files({f"{folder}/helpers.cuh": helper, "csrc/ops.cu": module})) == is_shown


@pytest.mark.parametrize(("module", "confidence"), [("tests/module.cpp", "high"), ("python/module.cpp", "low")])
def test_bindings_of_tests_do_not_say_how_a_library_is_entered(scan_files, module, confidence):
    source = """
        __global__ void clear(float* x, int cols) { x[blockIdx.x * cols] = 0; }
        void launch(float* x, int rows, int cols) { clear<<<rows, 1>>>(x, cols); }
    """
    bindings = 'void bound() {}\nPYBIND11_MODULE(ops, m) { m.def("bound", &bound); }\n'
    assert [finding.confidence for finding in scan_files({"clear.cu": source, module: bindings}, "low")] == [confidence]


@pytest.mark.parametrize(
    ("files", "confidence"),
    [
        ({"src/main.cpp": "void launch(float*, int, int);\nint main(int n) { return run(launch); }"}, "high"),
        ({"src/main.cpp": "int main() {}", "include/clear.h": "void launch(float*, int, int);"}, "high"),
        ({"src/main.cpp": "int main() {}", "src/clear.h": "void launch(float*, int, int);"}, "medium"),
        ({"src/main.cpp": "int main() {}", "tests/clear.cpp": "void check() { launch(nullptr, 1, 1); }"}, "medium"),
    ],
)
def test_a_programs_launcher_is_doubtful_if_only_a_test_or_a_private_header_names_it(scan_files, files, confidence):
    source = """
        __global__ void clear(float* x, int cols) { x[blockIdx.x * cols] = 0; }
        void launch(float* x, int rows, int cols) { clear<<<rows, 1>>>(x, cols); }
    """
    assert [finding.confidence for finding in scan_files({"src/clear.cu": source, **files})] == [confidence]


def test_a_header_that_nothing_includes_is_doubtful(scan_files):
    header = """
        __global__ void clear(float* x, int cols) { x[blockIdx.x * cols] = 0; }
        struct Op { void launch(float* x, int rows, int cols) { clear<<<rows, 1>>>(x, cols); } };
    """
    [finding] = scan_files({"src/clear.cuh": header, "src/main.cpp": "int main() {}"})
    assert finding.doubt == "no source file includes `clear.cuh`"


@pytest.mark.parametrize(
    ("name", "confidence"), [("clear.cu", "high"), ("clear_test.cu", "low"), ("TestClear.cu", "low")]
)
def test_a_unit_tests_own_launcher_is_hidden(scan_files, name, confidence):
    source = """
        __global__ void clear(float* x, int cols) { x[blockIdx.x * cols] = 0; }
        struct Fixture { void run(float* x, int rows, int cols) { clear<<<rows, 1>>>(x, cols); } };
        TEST_F(Fixture, Clears) { lib::start_all(); }
    """
    assert [finding.confidence for finding in scan_files({name: source}, "low")] == [confidence]


@pytest.mark.parametrize(("name", "confidence"), [("fold.cu", "high"), ("fold_backup.cu", "low")])
def test_a_file_that_was_set_aside_is_hidden(scan_files, name, confidence):
    source = """
        __global__ void clear(float* x, int cols) { x[blockIdx.x * cols] = 0; }
        void launch(float* x, int rows, int cols) { clear<<<rows, 1>>>(x, cols); }
    """
    assert [finding.confidence for finding in scan_files({name: source}, "low")] == [confidence]


@pytest.mark.parametrize(("binding", "confidence"), [('m.def("run", &launch<float>);', "high"), ("", "low")])
def test_a_private_template_runs_only_if_it_is_bound(scan_files, binding, confidence):
    source = f"""
        namespace {{
        template <typename T> __global__ void clear(T* x, int cols) {{ x[blockIdx.x * cols] = 0; }}
        template <typename T> void launch(at::Tensor x) {{ clear<<<x.size(0), 1>>>(x.data_ptr<T>(), x.size(1)); }}
        }}
        PYBIND11_MODULE(ops, m) {{ {binding} }}
    """
    products = [finding for finding in scan_files({"k.cu": source}, "low") if finding.rule == "index-overflow"]
    assert [finding.confidence for finding in products] == [confidence]


@pytest.mark.parametrize(("name", "confidence"), [("compare.cu", "medium"), ("third_party/lib/compare.cu", "low")])
def test_a_program_of_a_vendored_project_is_hidden(scan_files, name, confidence):
    source = """
        __global__ void clear(float* x, int cols) { x[blockIdx.x * cols] = 0; }
        int main(int argc, char** argv) {
          int rows = atoi(argv[1]), cols = atoi(argv[2]);
          float* x;
          cudaMalloc(&x, sizeof(float) * rows * cols);
          clear<<<rows, 1>>>(x, cols);
        }
    """
    assert [finding.confidence for finding in scan_files({name: source}, "low")] == [confidence]
