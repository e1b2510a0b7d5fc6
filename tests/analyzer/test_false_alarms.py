"""Code that looks faulty and is not, each beside the small change that makes it so."""

import pytest

ROWS = """
    template <typename index_t>
    __global__ void scale(float* out, index_t cols) {
      index_t row = blockIdx.x;
      out[row * cols + threadIdx.x] *= 2;
    }
"""


@pytest.fixture
def pair(scan_files):
    """Checks that `HERE` as `safe` gives no finding, and as `faulty` gives one of the rule."""

    def check(files, safe, faulty, rule="index-overflow", **options):
        def rules(text):
            return {f.rule for f in scan_files({k: v.replace("HERE", text) for k, v in files.items()}, **options)}

        assert rules(safe) == set()
        assert rule in rules(faulty)

    return check


@pytest.mark.parametrize("selector", ["HERE", "picked"])
def test_an_index_type_that_a_size_check_picks(pair, selector):
    host = f"""
        void run(const at::Tensor& x) {{
          auto picked = HERE;
          AT_DISPATCH_INDEX_TYPES({selector}, "run", [&] {{
            scale<index_t><<<x.size(0), 1>>>(x.data_ptr<float>(), x.size(1));
          }});
        }}
    """
    pair({"k.cu": ROWS + host}, "canUse32BitIndexMath(x) ? ScalarType::Int : ScalarType::Long", "x.scalar_type()")


def test_a_check_in_another_launcher_that_runs_first(pair):
    other = """
        __global__ void nothing() {}
        void prepare(const at::Tensor& x) { TORCH_CHECK(HERE <= INT_MAX); nothing<<<1, 1>>>(); }
    """
    host = """
        void prepare(const at::Tensor& x);
        void run(const at::Tensor& x) { prepare(x); scale<int><<<x.size(0), 1>>>(x.data_ptr<float>(), x.size(1)); }
    """
    pair({"k.cu": ROWS + host, "prepare.cu": other}, "x.numel()", "x.size(0)")


def test_a_quotient_times_its_divisor(pair):
    kernel = """
        __global__ void fill(float* out, int first, int height, int width, int pitch) {
          int i = first + threadIdx.x;
          int plane = i / (height * width);
          out[int64_t(plane * HERE)] = 0;
        }
        void run(float* out, int first, int height, int width, int pitch) {
          assert(int64_t(height) * width < INT_MAX);
          fill<<<1, 32>>>(out, first, height, width, pitch);
        }
    """
    pair({"k.cu": kernel}, "width * height", "pitch")


def test_a_block_that_is_doubled_past_the_limit_and_halved(pair):
    code = """
        __global__ void nothing() {}
        void run(int inner, int length) {
          int wide = min(inner, 64), deep = 1;
          while (wide * deep <= 1024 && deep <= length) deep *= 2;
          HERE;
          nothing<<<1, dim3(deep, wide)>>>();
        }
    """
    pair({"k.cu": code}, "deep /= 2", "", "grid-limit")


def test_a_clamp_that_is_written_as_a_choice_in_a_loop(pair):
    code = """
        __global__ void nothing() {}
        void run(int64_t planes) {
          for (int64_t left = planes; left > 0; left -= 4096 * 8) {
            nothing<<<dim3(1, left > 4096 * 8 ? HERE : left / 8), 1>>>();
          }
        }
    """
    pair({"k.cu": code}, "4096", "70000 + planes", "grid-limit")


def test_a_launch_under_a_macro_that_rocm_never_defines(pair):
    header = "#HERE USE_ROCM\n#define WITH_FAST_PATH\n#endif\n"
    code = """
        #include "flags.h"
        __global__ void clear(char* out) { out[blockIdx.x] = 0; }
        void run(char* out, int rows) {
        #ifdef WITH_FAST_PATH
          clear<<<rows, 1024>>>(out);
        #endif
        }
    """
    pair({"k.cu": code, "flags.h": header}, "ifndef", "ifdef", "hip-launch-overflow", target="both")


def test_a_count_of_heads_needs_the_memory_of_whole_heads(pair):
    kernel = """
        template <int HERE>
        __global__ void mark(float* marks, float* heads, int per_row) {
          int head = blockIdx.x * per_row;
          marks[head] = heads[int64_t(head) * HERE];
        }
    """
    pair({"k.cu": kernel}, "HEAD_SIZE", "LANES")


def test_a_macro_that_tunes_a_kernel_is_no_size(pair):
    kernel = "__kernel void copy(__global float* out, int row) { out[row * HERE] = 0; }"
    pair({"k.cl": kernel}, "ITEMS_PER_LANE", "ROW_LENGTH")


def test_with_no_launch_a_divisor_is_no_evidence_of_a_large_buffer(pair):
    kernel = "__global__ void split(float* out, int a, int b) { out[HERE] = 0; }"
    pair({"k.cu": kernel}, "threadIdx.x / (a * b)", "threadIdx.x + a * b")


def test_a_template_that_its_own_file_never_instantiates(pair):
    other = "__global__ void nothing() {} void run() { nothing<<<1, 1>>>(); } HERE"
    pair({"k.cu": ROWS + other}, "", "template __global__ void scale<int>(float*, int);")


def test_a_method_that_nothing_names(pair):
    header = """
        struct Tile {
          __device__ float fetch(const float* in, int row, int cols) { return in[row * cols]; }
        };
    """
    pair({"tile.cuh": header, "notes.h": "void HERE();"}, "other", "fetch")


def test_a_caller_of_another_copy_of_the_library(scan_files):
    launcher = '#include "api.h"\nvoid run(float* out, int rows, int cols) { scale<int><<<rows, 1>>>(out, cols); }'
    caller = '#include "api.h"\nvoid step(float* out, int rows) { run(out, rows, COLS); }'
    files = {}
    for copy, cols in (("narrow", "1"), ("wide", "4096")):
        files[f"{copy}/api.h"] = "void run(float* out, int rows, int cols);"
        files[f"{copy}/k.cu"] = ROWS + launcher
        files[f"{copy}/step.cpp"] = caller.replace("COLS", cols)
    assert [finding.path for finding in scan_files(files)] == ["wide/k.cu"]


def test_sizes_and_strides_that_a_constructor_copies_in_a_loop(pair):
    header = """
        template <typename T>
        struct View {
          View(T* data, int rank, const int64_t* extents);
          T* data;
          int64_t sizes[8];
        };
        template <typename T>
        View<T>::View(T* pointer, int rank, const int64_t* extents) {
          data = pointer;
          for (int axis = 0; axis < rank; ++axis) sizes[axis] = extents[axis];
        }
    """
    code = """
        #include "view.h"
        __global__ void clear(View<float> view) { view.data[blockIdx.y] = 0; }
        void run(const at::Tensor& x) {
          TORCH_CHECK(x.dim() == 3 && x.size(1) < 100);
          int64_t extents[8];
          for (int axis = 0; axis < x.dim(); ++axis) extents[axis] = x.size(axis);
          View<float> view(x.data_ptr<float>(), x.dim(), extents);
          clear<<<dim3(1, view.sizes[HERE]), 1>>>(view);
        }
    """
    pair({"view.h": header, "k.cu": code}, "1", "2", "grid-limit")


def test_a_counter_below_a_quotient_wraps_only_after_the_dividend(scan_files):
    kernel = """
        __global__ void fill(float* out, int rows, int cols) {
          int quads = rows * cols / 4;
          for (int i = threadIdx.x; i < quads; i += blockDim.x) out[i * 4] = 0;
        }
    """
    [finding] = scan_files({"k.cu": kernel})
    assert "rows * cols" in finding.message


def test_with_no_launch_a_coordinate_that_is_checked_against_its_extent(pair):
    kernel = """
        __global__ void gather(const float* in, float* out, int step, int height) {
          int y = blockIdx.x * step;
          bool inside = true;
          if (HERE) inside = false;
          out[blockIdx.x] = inside * in[y];
        }
    """
    pair({"k.cu": kernel}, "y >= height", "height < 0")


def test_a_kernel_that_is_not_reached_from_a_caller_that_tests_for_32_bits(pair):
    kernel = "__global__ void copy(float* out, int cols) { int row = blockIdx.x; out[row * cols] = 0; }"
    host = "void run(const at::Tensor& x) { if (HERE(x)) remember(&copy); }"
    pair({"k.cu": kernel + host}, "canUse32BitIndexMath", "is_small")


def test_a_kernel_that_works_on_an_image(pair):
    kernel = "__kernel void copy(HERE in, __global float* out, int rows, int cols) { out[rows * cols] = 0; }"
    pair({"k.cl": kernel}, "__read_only image2d_t", "__global float*")


def test_the_channel_stride_of_a_channels_last_tensor(pair):
    source = """
        __global__ void channels(float* out, int64_t stride) { int c = blockIdx.x, step = stride; out[c * step] = 0; }
        void run(at::Tensor given) {
          TORCH_CHECK(given.dim() == 4);
          at::Tensor x = given.contiguous(at::MemoryFormat::HERE);
          channels<<<x.size(1), 1>>>(x.data_ptr<float>(), x.stride(1));
        }
    """
    pair({"k.cu": source}, "ChannelsLast", "Contiguous")


def test_a_check_in_the_projects_own_cub_namespace(pair):
    header = "namespace ours::cub { inline void sort(float* keys, int64_t n) { TORCH_CHECK(HERE); } }"
    host = """
        #include "sort.h"
        void run(at::Tensor x) {
          ours::cub::sort(x.data_ptr<float>(), x.numel());
          scale<int><<<x.size(0), 1>>>(x.data_ptr<float>(), x.size(1));
        }
    """
    pair({"sort.h": header, "k.cu": ROWS + host}, "n <= INT_MAX", "n > 0")


def test_a_launch_that_a_constant_switches_off(pair):
    source = """
        __global__ void rows(float* out, int cols) { out[int(blockIdx.x) * cols] = 0; }
        void run(float* out, int height, int cols) {
          bool by_rows = HERE;
          if (by_rows) rows<<<height, 1>>>(out, cols);
        }
    """
    pair({"k.cu": source}, "false", "true")
    pair({"k.cu": source.replace("HERE", "true").replace("if (by_rows)", "if (HERE)")}, "0", "1")


def test_a_method_that_two_classes_define_and_nothing_calls(pair):
    source = """
        struct NAME {
          float* data;
          int width;
          __device__ float item(int row) const { return data[row * width]; }
        };
    """
    files = {"views.cuh": source.replace("NAME", "View") + source.replace("NAME", "Other")}
    pair({**files, "k.cu": "template <class V> __device__ float first(V view) { return view.HERE(1); }"}, "at", "item")


def test_a_running_offset_whose_total_was_narrowed_first(scan_files):
    source = """
        __global__ void planes(float* out, int first) { out[first + blockIdx.z] = 0; }
        void run(at::Tensor x) {
          int left = x.size(0) * x.size(1), first = 0;
          while (left > 0) {
            planes<<<dim3(1, 1, min(left, 65535)), 1>>>(x.data_ptr<float>(), first);
            left -= 65535;
            first += 65535;
          }
        }
    """
    assert [finding.line for finding in scan_files({"k.cu": source})] == [4]


def test_a_grid_over_more_items_than_memory_holds(pair):
    source = """
        __global__ void visit(float* out) { out[threadIdx.x] = 0; }
        void run(at::Tensor x, int64_t copies) {
          TORCH_CHECK(copies <= 1024);
          visit<<<x.numel() * copies / HERE, 32>>>(x.data_ptr<float>());
        }
    """
    pair({"k.cu": source}, "2048", "1 / copies", rule="grid-limit", target="cuda")


def test_rounding_under_the_same_unknown_condition_as_the_maximum(pair):
    source = """
        __global__ void cast(const float* in, __half* out, float* amax) {
          float value = in[threadIdx.x] * 2;
          if (Traits::kBackward HERE) value = __half2float(__float2half(value));
          if (Traits::kBackward > 0) {
            out[threadIdx.x] = __float2half(value);
            *amax = fmaxf(*amax, fabsf(value));
          }
        }
    """
    pair({"k.cu": source}, "> 0", "== 0", rule="amax-precision")


def test_a_block_shape_from_a_search_through_a_table(pair):
    source = """
        __global__ void visit(float* out) { out[threadIdx.x] = 0; }
        int width_for(int64_t count) {
          int widths[3] = {32, 128, 512};
          for (int i = 0; i != 3; ++i) if (count <= widths[i]) return widths[i];
          return 512;
        }
        void run(at::Tensor x) {
          int width = width_for(x.size(0));
          visit<<<1, dim3(width, HERE)>>>(x.data_ptr<float>());
        }
    """
    pair({"k.cu": source}, "512 / width", "4", rule="grid-limit", target="cuda")


GUARDED = """
    void run(float* out, int rows, int cols, int a) {
      MANY
      HERE
      scale<int><<<rows, 1>>>(out, cols);
    }
"""


@pytest.mark.parametrize(
    "helper",
    [
        "[[noreturn]] void stop(const char* why, int line);",
        "void stop(const char* why, int line) __attribute__((noreturn));",
        "LIB_NORETURN void stop(const char* why, int line);",
        "inline void stop(const char* why, int line) { log(why, line); log(why, line + 1); throw Error(why); }",
        "inline void stop(const char* why, int line) { log(why, line); log(why, line + 1); std::abort(); }",
    ],
)
def test_a_helper_that_never_returns_guards_however_often_it_is_called(pair, helper):
    header = helper + "\n#define NEED(x) do { if (!(x)) stop(#x, __LINE__); } while (0)\n"
    host = GUARDED.replace("MANY", "".join(f"NEED(a != {number});" for number in range(200)))
    files = {"need.h": header, "k.cu": '#include "need.h"\n' + ROWS + host}
    pair(files, "NEED(int64_t(rows) * cols < INT_MAX);", "NEED(rows > 0);")


def test_a_helper_that_can_return_is_no_guard(pair):
    header = "inline void stop(int line) { HERE throw Error(); }"
    host = GUARDED.replace("MANY", "").replace("HERE", "if (int64_t(rows) * cols > INT_MAX) stop(1);")
    pair({"stop.h": header, "k.cu": '#include "stop.h"\n' + ROWS + host}, "", "if (lenient()) return;")


@pytest.mark.parametrize(
    ("safe", "faulty"),
    [
        ('CHECK(count < INT_MAX) << "too large";', "CHECK(count > 0);"),
        ("LIB_ASSERT(count < INT_MAX);", "LIB_ASSERT(launch_status(count));"),
        ("LIB_CHECK(false);", "set_bounds_check(false);"),
        ("LIB_CHECK_LE(count, INT_MAX);", "LIB_CHECK_GE(count, INT_MAX);"),
        ("LIB_THROW_IF_NOT(count < INT_MAX);", "LIB_THROW_IF(count < INT_MAX);"),
        ("LIB_THROW_IF(count > INT_MAX);", "LIB_LOG_IF(count > INT_MAX);"),
    ],
)
def test_a_check_from_outside_the_tree_is_read_by_its_name(pair, safe, faulty):
    pair({"k.cu": ROWS + GUARDED.replace("MANY", "int64_t count = int64_t(rows) * cols;")}, safe, faulty)


def test_a_process_takes_its_share_of_a_count_that_fits(pair):
    source = """
        __global__ void gather(float* out, int size, int world, int rank, int step) {
          int share = size / world;
          out[HERE * share + threadIdx.x] = 0;
        }
        void run(float* out, int n, int world, int rank, int step) { gather<<<1, 256>>>(out, n, world, rank, step); }
    """
    pair({"k.cu": source}, "rank", "step")


@pytest.mark.parametrize(("other", "is_reported"), [("128ll", False), ("128", True)])
def test_an_arm_that_is_not_taken_still_decides_the_type(scan_files, other, is_reported):
    source = f"""
        __global__ void clear(float* x, const int* starts, int width) {{
          const int row = blockIdx.x;
          x[(row + (starts == nullptr ? 0 : {other} * starts[0])) * width] = 0;
        }}
        void launch(float* x, int rows, int width) {{ clear<<<rows, 1>>>(x, nullptr, width); }}
    """
    assert bool(scan_files({"k.cu": source})) == is_reported


@pytest.mark.parametrize("heads", ["num_heads", "head_num", "mHeadCount", "n_head"])
def test_no_model_has_tens_of_thousands_of_heads(scan_files, heads):
    code = f"__global__ void k() {{}}\nvoid f(int {heads}) {{ k<<<dim3(1, {heads}), 32>>>(); }}\n"
    assert [finding.confidence for finding in scan_files({"k.cu": code}, "low")] == ["low"]
