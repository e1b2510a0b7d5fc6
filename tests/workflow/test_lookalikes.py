"""An old finding in edited code stays old, and a new one that resembles it is new."""

import pytest

FUNCTOR = """\
struct NAME {
  float* out;
  int cols;
  __device__ void operator()(int row) const {
    out[row * cols + threadIdx.x] = 1.0f;
  }
};
__global__ void run_NAME(NAME body) { body(blockIdx.x); }
void start_NAME(float* out, int rows, int cols) { run_NAME<<<rows, 256>>>(NAME{out, cols}); }
"""
TALL_GRID = """\
__global__ void rows_kernel(float* out) { out[blockIdx.y] = 1.0f; }
void rows(float* out, int count) { rows_kernel<<<dim3(1, count), 1>>>(out); }
"""


@pytest.fixture(params=["--staged", "--diff=HEAD", "--baseline=known.json"])
def flag(request):
    return request.param


@pytest.fixture
def accept(project):
    """Start from these files, whose findings are old."""

    def accept(text, **others):
        for name, content in {"a.cu": text, **others}.items():
            project.write(name, content)
        assert project.report("--write-baseline", "known.json")["summary"]["known"]
        project.commit()

    return accept


@pytest.fixture
def new(project, flag):
    def found():
        project.git("add", "--all")
        assert project.found(), "the edit left nothing to judge"
        return project.found(flag)

    return found


@pytest.mark.parametrize("layout", ["{fixed}{added}", "{added}{fixed}"])
def test_one_kernel_is_fixed_and_a_similar_one_added(project, accept, new, layout):
    accept(project.faulty("first"))
    project.write("a.cu", layout.format(fixed=project.sound("first"), added=project.faulty("second")))
    assert new() == project.found()


def test_a_kernel_is_fixed_in_its_parameters_and_a_similar_one_added(project, accept, new):
    accept(project.faulty("first"))
    project.write("a.cu", project.faulty("first").replace("int cols", "int64_t cols") + project.faulty("second"))
    assert new() == [("a.cu", 19)]


def test_a_kernel_is_fixed_and_a_namesake_added_in_another_file(project, accept, new):
    accept(project.faulty())
    project.write("a.cu", project.sound())
    project.write("b.cu", project.faulty().replace("void fill(", "void other("))
    assert new() == [("b.cu", 6)]


@pytest.mark.parametrize("flag", ["--staged"])
def test_one_functor_is_fixed_and_a_similar_one_added(project, accept, new):
    first, second = (FUNCTOR.replace("NAME", name) for name in ("First", "Second"))
    accept(first)
    project.write("a.cu", first.replace("row * cols", "int64_t(row) * cols") + second)
    assert new() == [("a.cu", 14)]


@pytest.mark.parametrize("flag", ["--staged"])
def test_one_overload_is_fixed_and_a_similar_one_added(project, accept, new):
    accept(project.faulty())
    project.write("a.cu", project.sound() + project.faulty().replace("float*", "double*"))
    assert new() == [("a.cu", 19)]


def test_one_product_is_fixed_and_another_added_beside_it(project, accept, new):
    accept(project.faulty())
    project.write("a.cu", project.sound())
    project.edit("a.cu", "1.0f;", "1.0f;\n    int pitch = 2 + cols;\n    out[row * pitch] = 0;")
    assert new() == [("a.cu", 8)]


@pytest.mark.parametrize(
    "edits",
    [
        {"row * cols": "cols * row"},
        {"cols": "width"},
        {"row =": "r =", "row *": "r *"},
        {"row * cols": "cols * r", "row =": "r =", "cols": "width"},
        {"cols": "the_number_of_columns_that_each_row_of_the_matrix_holds_with_its_padding"},
        {
            "row =": "ROW =",
            "row *": "ROW *",
            "ROW": "the_row_of_the_matrix_that_this_block_of_threads_is_given_to_fill",
        },
        {"float* out, int cols": "float* out, int cols, int unused = 0"},
    ],
    ids=["swapped", "parameter", "local", "all-at-once", "past-the-quote", "pushed-past-it", "signature"],
)
def test_a_line_with_an_old_finding_is_reworded(project, accept, new, edits):
    accept(project.faulty())
    for old, text in edits.items():
        project.edit("a.cu", old, text)
    assert new() == []


@pytest.mark.parametrize("flag", ["--staged"])
def test_the_factors_of_a_longer_product_change_places(project, accept, new):
    accept(project.faulty().replace("row * cols", "row * cols * 3"))
    project.edit("a.cu", "row * cols * 3", "3 * cols * row")
    assert new() == []


def test_a_kernel_moves_to_a_header_and_its_launcher_stays(project, accept, new):
    accept(project.faulty())
    kernel, launcher = project.faulty().split("void fill(")
    project.write("kernel.cuh", kernel)
    project.write("a.cu", f'#include "kernel.cuh"\nvoid fill({launcher}')
    assert new() == []
    project.edit("kernel.cuh", "cols", "width")
    assert new() == []


@pytest.mark.parametrize("flag", ["--staged"])
def test_a_statement_is_extracted_into_a_helper(project, accept, new):
    accept(project.faulty())
    helper = "__device__ void put(float* out, int row, int cols, int col) { out[row * cols + col] = 1.0f; }\n"
    project.edit("a.cu", "out[row * cols + col] = 1.0f", "put(out, row, cols, col)")
    project.edit("a.cu", "__global__", helper + "__global__")
    assert new() == []


@pytest.mark.parametrize("flag", ["--staged"])
def test_a_kernel_is_renamed_with_its_launch_that_is_at_fault(project, accept, new):
    accept(TALL_GRID)
    project.edit("a.cu", "rows_kernel", "per_row")
    assert new() == []
