"""What code that was not read, or not understood, gives back must not hide the faults that come after it."""

import pytest

KERNEL = "__global__ void clear(float* x, int cols) { x[blockIdx.x * cols + threadIdx.x] = 0; }\n"
LAUNCH = "clear<<<rows, 256>>>(x, cols);"


def rules(findings):
    return [finding.rule for finding in findings]


@pytest.mark.parametrize(
    "before",
    [
        "int64_t most = 0; lib::read_option(&most); if (most == 0) return;",
        "int64_t most = 0; read_option(most); if (most == 0) return;",
        "if (rows > std::numeric_limits<lib::Count>::max()) return;",
        "if (view.leading_extent_of() != rows) throw 1;",
        "int sum = 0; for (int i = 0; i < 4; ++i) sum += part(i); if (sum != rows) throw 1;",
    ],
)
def test_a_test_of_an_unknown_number_does_not_end_the_search(scan_files, before):
    host = f"""
        void read_option(int64_t& value);
        void run(lib::View view, float* x, int rows, int cols) {{ {before} {LAUNCH} }}
    """
    assert "index-overflow" in rules(scan_files({"k.cu": KERNEL + host}))


def test_an_output_that_starts_as_zero_can_be_a_size(scan_files):
    host = "void run(lib::Table& t, float* x) { int rows = 0; t.measure(rows); clear<<<dim3(1, rows), 1>>>(x, 1); }"
    [finding] = scan_files({"k.cu": KERNEL + host})
    assert (finding.rule, finding.confidence, finding.witness.values) == ("grid-limit", "medium", {"rows": 65536})


@pytest.mark.parametrize(("limit", "expected"), [("1 << 24", ["grid-limit"]), ("4096", [])])
def test_a_helper_that_returns_an_error_refuses_the_input(scan_files, limit, expected):
    host = f"""
        struct Shape {{ int rows; }};
        Status measure(int rows, Shape* shape) {{
          if (rows < 8 || rows > {limit}) return errors::InvalidArgument("rows");
          shape->rows = rows;
          return Status::OK();
        }}
        Status run(float* x, int rows) {{
          Shape shape;
          PROPAGATE(measure(rows, &shape));
          clear<<<dim3(1, rows), 1>>>(x, 1);
          return Status::OK();
        }}
    """
    assert rules(scan_files({"k.cu": KERNEL + host})) == expected


def test_extents_that_a_loop_has_copied_still_multiply_to_the_count(scan_files):
    source = """
        __global__ void fill(float* x, int n) { if (threadIdx.x < n) x[threadIdx.x] = 0; }
        void run(at::Tensor x) {
          std::vector<size_t> extents;
          for (auto extent : x.sizes()) extents.push_back(extent);
          size_t count = 1;
          for (auto extent : extents) count *= extent;
          fill<<<1, 256>>>(x.data_ptr<float>(), count);
        }
    """
    assert rules(scan_files({"k.cu": source})) == ["size-narrowing"]


def test_an_index_of_an_unknown_type_is_data_all_the_same(scan_files):
    source = """
        __global__ void gather(const lib::PageId* table, const float* cache, float* out, int stride) {
          int page = table[blockIdx.x];
          out[blockIdx.x] = cache[page * stride];
        }
        void run(const lib::PageId* table, const float* cache, float* out, int stride) {
          gather<<<8, 1>>>(table, cache, out, std::min(stride, 4096));
        }
    """
    assert [finding.line for finding in scan_files({"k.cu": source})] == [4]


def test_an_iterator_class_indexes_memory(scan_files):
    source = """
        struct Nibbles {
          const unsigned char* bytes; size_t at;
          __device__ int operator*() const { return bytes[at / 2]; }
          __device__ int operator[](size_t i) const { Nibbles moved = *this; moved.at += i; return *moved; }
        };
        __global__ void first(Nibbles x, int cols, int* out) { out[0] = x[blockIdx.x * cols]; }
        void run(Nibbles x, int rows, int cols, int* out) { first<<<rows, 1>>>(x, cols, out); }
    """
    assert [finding.line for finding in scan_files({"k.cu": source})] == [7]


@pytest.mark.parametrize(("accessor", "expected"), [("32", []), ("64", ["index-overflow"])])
def test_a_converting_constructor_makes_its_checks(scan_files, accessor, expected):
    source = f"""
        struct Rays {{ at::Tensor origins; }};
        struct Packed {{
          at::PackedTensorAccessor{accessor}<float, 2> origins;
          Packed(Rays& rays) : origins(rays.origins.packed_accessor{accessor}<float, 2>()) {{}}
        }};
        __global__ void clear(Packed rays, float* x, int cols) {{ x[blockIdx.x * cols] = 0; }}
        void run(Rays& rays) {{
          TORCH_CHECK(rays.origins.size(1) < 4096);
          clear<<<rays.origins.size(0), 1>>>(rays, rays.origins.data_ptr<float>(), rays.origins.size(1));
        }}
    """
    assert rules(scan_files({"k.cu": source})) == expected


@pytest.mark.parametrize(("count", "is_shown"), [("groups", True), ("groups * depth", False)])
def test_what_a_flat_grid_shares_out_is_a_count_whatever_its_name(scan_files, count, is_shown):
    source = f"""
        __global__ void clear(float* x) {{ int group = blockIdx.x * 4 + threadIdx.x; x[group * 64] = 0; }}
        void run(float* x, int groups, bool depth) {{ clear<<<({count} + 3) / 4, 4>>>(x); }}
    """
    assert bool(scan_files({"k.cu": source})) == is_shown


def test_the_start_of_a_container_from_outside_the_tree_is_a_pointer(scan_files):
    source = """
        void count(lib::Buffer& slots, int n) {
          auto first = slots.data();
          thrust::for_each_n(thrust::device, thrust::make_counting_iterator(0), n, [first] __device__(int i) {
            auto row = first + i * 16;
            thrust::sort(thrust::seq, row, row + 16);
          });
        }
    """
    assert rules(scan_files({"k.cu": source})) == ["index-overflow"]


@pytest.mark.parametrize(("argument", "is_shown"), [("lib::padded(cols)", True), ("cols % 9", False)])
def test_callers_that_were_left_out_count_unless_the_others_show_a_bound(scan_files, argument, is_shown):
    header = KERNEL + f"template <typename T> void launch(T* x, int rows, int cols) {{ {LAUNCH} }}"
    caller = '#include "k.cuh"\nvoid run{}(float* x, int rows, int cols) {{ launch(x, rows % 9, {}); }}'
    findings = scan_files({"k.cuh": header} | {f"{n}.cu": caller.format(n, argument) for n in range(12)})
    assert [finding.doubt for finding in findings] == ["not every call of `launch` was followed"] * is_shown


@pytest.mark.parametrize(("shared", "expected"), [("0", ["index-overflow"]), ("cols * sizeof(float)", [])])
def test_a_launch_that_asks_for_too_much_shared_memory_never_runs(scan_files, shared, expected):
    host = f"void run(float* x, int cols) {{ clear<<<4096, 256, {shared}>>>(x, cols); }}"
    assert rules(scan_files({"k.cu": KERNEL + host})) == expected


def test_a_grid_that_is_clamped_to_a_stored_device_limit_is_not_reported(scan_files):
    host = """
        struct Context { dim3 max_grid_size; };
        void run(Context& context, float* x, unsigned rows) {
          clear<<<dim3(1, std::min(rows, context.max_grid_size.y)), 1>>>(x, 1);
        }
    """
    assert scan_files({"k.cu": KERNEL + host}) == ()
