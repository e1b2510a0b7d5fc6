"""An example is an input that the kernel can run on, and says only what is known of it."""

import pytest

from kscan.judge.examples import axes
from kscan.symbolic import terms
from kscan.symbolic.terms import Symbol


def test_a_tensor_whose_shape_is_not_read_gets_a_length_and_no_shape(example):
    witness = example("""
        __global__ void gather(const float* points, float* out, int c, int n) {
          const float* sample = points + blockIdx.y * c * n;
          for (int i = threadIdx.x; i < c * n; i += blockDim.x) out[blockIdx.y] += sample[i];
        }
        void f(int b, int c, int n, at::Tensor points, at::Tensor out) {
          if (c > 1024 || n > 1000000 || b > 60000) return;
          gather<<<dim3(1, b), 256>>>(points.data_ptr<float>(), out.data_ptr<float>(), c, n);
        }
    """)
    b, c, n = (witness.values[name] for name in "bcn")
    assert (witness.shapes, witness.lengths, witness.rarity) == ({}, {"points": b * c * n}, "ordinary")
    assert witness.bytes == 4 * (b * c * n + b)


def test_an_axis_that_nothing_reads_is_not_made_up(example):
    witness = example("""
        __global__ void shift(float* cloud, int points) {
          float* own = cloud + blockIdx.x * points * 3;
          for (int i = threadIdx.x; i < points; i += blockDim.x) own[int64_t(i) * 3 + 2] = 0;
        }
        void f(at::Tensor cloud) {
          TORCH_CHECK(cloud.size(0) < 100000 && cloud.size(1) < 10000000);
          shift<<<cloud.size(0), 256>>>(cloud.data_ptr<float>(), cloud.size(1));
        }
    """)
    assert witness.shapes == {}
    assert witness.lengths == {"cloud": witness.values["cloud.size(0)"] * witness.values["cloud.size(1)"] * 3}


PRODUCT = """
    __global__ void product(const float* vec, const int* mat, float* out, int features, int height, int width) {
      int64_t b = blockIdx.x;
      for (int w = threadIdx.x; w < width; w += blockDim.x)
        for (int h = 0; h < height; h++)
          out[blockIdx.x * width + w] += vec[b * features + int64_t(h) * 8 + 7] * mat[int64_t(h) * width + w];
    }
    void f(at::Tensor vec, at::Tensor mat, at::Tensor out) {
      TORCH_CHECK(mat.size(0) <= 512 && mat.size(1) <= 65536 && vec.size(1) < 1000000 && vec.size(0) < 100000000);
      CHECK
      product<<<vec.size(0), 256>>>(vec.data_ptr<float>(), mat.data_ptr<int>(), out.data_ptr<float>(),
                                    vec.size(1), mat.size(0), mat.size(1));
    }
"""


def test_a_row_is_as_long_as_the_offsets_within_it(example):
    shapes = example(PRODUCT.replace("CHECK\n", "\n")).shapes
    assert shapes["vec"][1] == 8 * shapes["mat"][0] > 8


def test_the_one_extent_that_nothing_reads_comes_from_the_offsets(example):
    shapes = example(PRODUCT.replace("CHECK\n", "TORCH_CHECK(out.dim() == 2 && out.size(1) == mat.size(1));\n")).shapes
    assert shapes["out"] == (shapes["vec"][0], shapes["mat"][1])


def test_a_stride_steps_over_what_lies_inside_it(example):
    values = example("""
        __global__ void clear(float* x, int batch_stride, int row_stride, int cols) {
          for (int col = threadIdx.x; col < cols; col += blockDim.x)
            x[blockIdx.y * batch_stride + int64_t(blockIdx.x) * row_stride + col] = 0;
        }
        void f(float* x, int batch, int tokens, int cols, int batch_stride, int row_stride) {
          if (batch > 65535 || cols > 16384) return;
          clear<<<dim3(tokens, batch), 256>>>(x, batch_stride, row_stride, cols);
        }
    """).values
    assert (values["row_stride"], values["batch_stride"]) == (values["cols"], values["tokens"] * values["cols"])


TWO_LAUNCHES = """
    __global__ void first(float* x) { x[blockIdx.y] = 0; }
    __global__ void second(float* x, int cols) { x[blockIdx.x * cols] = 0; }
    void f(float* x, int rows, int cols) {
      if (cols > WIDEST || rows > 100000000) return;
      first<<<dim3(1, rows), 1>>>(x);
      second<<<rows, 1>>>(x, cols);
    }
"""


def test_an_earlier_launch_that_the_example_makes_fail_is_named(example):
    witness = example(TWO_LAUNCHES.replace("WIDEST", "4096"), line=3)
    assert (witness.values["rows"] > 65535, witness.after) == (True, "k.cu:6")


def test_a_count_is_not_given_a_shape(example):
    witness = example("""
        __global__ void clear(float* x, int n) { if (threadIdx.x < n) x[threadIdx.x] = 0; }
        void f(at::Tensor x) { clear<<<1, 256>>>(x.data_ptr<float>(), x.numel()); }
    """)
    assert (witness.values, witness.shapes) == ({"x.numel()": 2**31 + 4096}, {})


def test_an_earlier_launch_may_have_a_grid_that_changes_in_a_loop(example):
    witness = example(
        """
        __global__ void step(float* x) {}
        __global__ void clear(float* x, int cols) { x[blockIdx.x * cols] = 0; }
        void f(float* x, int rows, int cols) {
          for (int pass = 0; pass < rows; ++pass) {
            step<<<dim3(1, pass % 70000 + 1), 1>>>(x);
            clear<<<rows, 1>>>(x, cols);
          }
        }
        """,
        line=3,
    )
    assert (witness.values["rows"] - 1) * witness.values["cols"] >= 2**32


def test_a_tensor_that_is_read_only_by_its_strides_agrees_with_the_one_that_is_measured(example):
    witness = example(
        """
        __global__ void fill(float* scores, int step) { scores[blockIdx.y * step + blockIdx.x] = 0; }
        void f(at::Tensor query, at::Tensor scores) {
          TORCH_CHECK(query.dim() == 3 && scores.dim() == 3 && scores.numel() < (int64_t(1) << 34));
          TORCH_CHECK(scores.stride(0) <= INT_MAX && query.size(1) <= 65536 && query.size(2) <= 1024);
          fill<<<dim3(query.size(1), query.size(0)), query.size(2)>>>(scores.data_ptr<float>(), scores.stride(0));
        }
    """,
        line=2,
    )
    assert witness.shapes["scores"] == witness.shapes["query"]


def test_tensors_that_are_each_measured_are_equal_where_the_fault_allows(example):
    witness = example(
        """
        __global__ void mix(float* keys, float* queries, int others, int width) {
          keys[blockIdx.x * others * width] = queries[(int64_t(blockIdx.x) * gridDim.y + blockIdx.y) * width];
        }
        void f(at::Tensor queries, at::Tensor keys) {
          TORCH_CHECK(queries.dim() == 3 && keys.dim() == 3 && keys.size(2) <= 4096 && queries.size(1) < 65536);
          TORCH_CHECK(keys.size(1) < 1000000 && queries.size(0) < 100000);
          mix<<<dim3(queries.size(0), queries.size(1)), 1>>>(
              keys.data_ptr<float>(), queries.data_ptr<float>(), keys.size(1), keys.size(2));
        }
    """,
        line=3,
    )
    assert witness.values["queries.size(1)"] == witness.values["keys.size(1)"] > 64


def test_only_the_outermost_size_is_not_a_round_number(example):
    values = example("""
        __global__ void clear(float* x, int seq_len, int hidden) { x[blockIdx.x * seq_len * hidden] = 0; }
        void f(float* x, int batch, int seq_len, int hidden) {
          if (batch > 1000 || hidden > 16384 || seq_len > 131072) return;
          clear<<<batch, 1>>>(x, seq_len, hidden);
        }
    """).values
    assert (values["seq_len"].bit_count(), values["hidden"].bit_count()) == (1, 1)
    assert (values["batch"] - 1) * values["seq_len"] * values["hidden"] == 2**32


def test_a_size_that_is_divided_leaves_no_remainder(example):
    values = example("""
        __global__ void clear(float* x, int last) { x[last + blockIdx.x] = 0; }
        void f(float* x, int rows) { clear<<<rows / 48, 1>>>(x, rows * 1000); }
    """).values
    assert (values["rows"] % 48, values["rows"] * 1000 >= 2**31) == (0, True)


def test_a_step_that_wraps_is_taken(example):
    values = example("""
        __global__ void clear(char* x, int side) { int area = side * side; x[int64_t(blockIdx.x) * area] = 0; }
        void f(char* x, int count, int side) { clear<<<count, 1>>>(x, side); }
    """).values
    assert values["count"] > 1


def test_an_earlier_launch_is_kept_within_its_limit_if_it_can_be(example):
    witness = example(TWO_LAUNCHES.replace("WIDEST", "1000000"), line=3)
    assert (witness.values["rows"] <= 65535, witness.after) == (True, "")


@pytest.mark.parametrize(("accessor", "reported"), [("packed_accessor32", False), ("packed_accessor64", True)])
def test_a_check_for_32_bits_on_one_tensor_covers_the_sizes_that_another_shares(scan_files, accessor, reported):
    code = f"""
        template <class A> __global__ void clear(A counts, int total) {{
          if (blockIdx.x < total) counts[blockIdx.x % 4][0][0] = 0;
        }}
        void f(at::Tensor hashes, at::Tensor counts) {{
          TORCH_CHECK(hashes.dim() == 3 && hashes.size(0) < 1000000 && hashes.size(1) < 1000 && counts.size(2) < 1000);
          int N = hashes.size(0), H = hashes.size(1), K = counts.size(2);
          clear<<<1024, 1>>>(counts.{accessor}<int, 3>(), N * H * K);
        }}
    """
    assert any("N * H * K" in finding.message for finding in scan_files({"k.cu": code})) == reported


def test_a_mode_is_not_given_a_number_for_an_enumerator_from_outside_the_tree(example):
    values = example("""
        enum class Layout { Rows, Columns, Tiles, None };
        __global__ void clear(float* x, int cols) { x[blockIdx.x * cols] = 0; }
        void f(float* x, int rows, int cols, int64_t how) {
          if (how == vendor::Reduction::None && how != 1) clear<<<rows, 1>>>(x, cols);
        }
    """).values
    assert list(values) == ["rows", "cols"]


def test_a_count_that_has_no_part_in_the_fault_is_left_out(example):
    witness = example(
        """
        __global__ void count(const long* labels) {}
        __global__ void clear(float* x, int cols) { x[blockIdx.x * cols] = 0; }
        void f(at::Tensor x, at::Tensor labels) {
          count<<<labels.numel() / 2 + 1, 1>>>(labels.data_ptr<long>());
          clear<<<x.size(0), 1>>>(x.data_ptr<float>(), x.size(1));
        }
    """,
        line=3,
    )
    assert list(witness.values) == ["x.size(0)", "x.size(1)"]


def test_a_size_that_decides_nothing_is_left_to_the_reader(example):
    witness = example("""
        __global__ void clear(float* x, float* basis, int cols, int basis_dim) {
          x[blockIdx.x * cols] = threadIdx.x < basis_dim ? basis[threadIdx.x] : 0;
        }
        void f(float* x, float* basis, int rows, int cols, int basis_dim) {
          clear<<<rows, 32>>>(x, basis, cols, basis_dim);
        }
    """)
    assert (list(witness.values), witness.partial) == (["rows", "cols"], True)


def test_a_size_that_scales_the_memory_is_given(example):
    witness = example("""
        __global__ void clear(float* x, int64_t hidden) { x[blockIdx.y * hidden + hidden - 1] = 0; }
        void f(float* x, int tokens, int64_t hidden) { clear<<<dim3(1, tokens), 1>>>(x, hidden); }
    """)
    assert (witness.values, witness.partial) == ({"tokens": 65536, "hidden": 4096}, False)


def test_no_launch_is_empty(example):
    values = example(
        """
        __global__ void clear(float* x, int cols) { x[blockIdx.x * cols] = 0; }
        void f(float* x, int rows, int cols, int outputs) { clear<<<dim3(rows, outputs / 128), 1>>>(x, cols); }
    """,
        line=2,
    ).values
    assert values["outputs"] >= 128


def test_a_launch_has_the_shared_memory_that_it_asks_for(example):
    values = example("""
        __global__ void clear(float* x, int cols) { x[blockIdx.x * cols] = 0; }
        void f(float* x, int rows, int cols) { clear<<<rows, 1, cols * sizeof(float) * 8>>>(x, cols); }
    """).values
    assert values["cols"] * 4 * 8 <= 48 * 1024


def test_rows_grow_as_far_as_the_grid_allows_before_the_width_does(example):
    witness = example(
        """
        __global__ void clear(float* x, int cols) { x[int(blockIdx.y) * cols] = 0; }
        void f(float* x, int rows, int cols) { if (rows <= 65535) clear<<<dim3(1, rows), 1>>>(x, cols); }
    """
    )
    assert (witness.values["cols"] < 65536, witness.rarity) == (True, "unusual")


def test_an_output_that_a_long_kernel_writes_last_counts_in_the_memory(example):
    loads = "".join(f"sum += x[start + {column}];" for column in range(50))
    witness = example(f"""
        __global__ void fold(const float* x, float* out, int cols) {{
          int64_t start = int(blockIdx.x) * cols; float sum = 0; {loads}
          out[int64_t(blockIdx.x) * cols] = sum;
        }}
        void f(float* x, float* out, int rows, int cols) {{ fold<<<rows, 1>>>(x, out, cols); }}
    """)
    assert (witness.lengths.keys(), witness.bytes >> 30) == ({"x", "out"}, 16)


def test_an_offset_that_the_host_takes_counts_in_the_memory(example):
    witness = example("""
        __global__ void clear(float* x) { x[threadIdx.x] = 0; }
        void f(float* x, int batch, int rows, int cols) {
          if (rows > 4096 || cols > 16384) return;
          for (int sample = 0; sample < batch; ++sample) clear<<<1, 32>>>(x + sample * rows * cols);
        }
    """)
    assert witness.lengths["x"] > witness.reaches


def test_labels_are_as_many_as_the_rows(example):
    witness = example(
        """
        __global__ void pick(float* logits, long* labels, int c) { logits[blockIdx.x * c] = labels[blockIdx.x]; }
        void f(at::Tensor logits, at::Tensor labels) {
          TORCH_CHECK(logits.dim() == 2 && logits.size(0) > 0);
          pick<<<dim3(labels.numel(), logits.size(0) / 1024 + 1), 1>>>(
              logits.data_ptr<float>(), labels.data_ptr<long>(), logits.size(1));
        }
    """,
        line=2,
    )
    assert witness.values["labels.numel()"] == witness.shapes["logits"][0]


def test_an_input_and_its_output_keep_their_rows_though_their_widths_differ(example):
    values = example(
        """
        __global__ void project(float* in, float* out, long k, int n) { out[blockIdx.x * n] = in[blockIdx.y * k]; }
        void f(at::Tensor in_feats, at::Tensor out_feats) {
          TORCH_CHECK(in_feats.dim() == 2 && out_feats.dim() == 2);
          TORCH_CHECK(in_feats.size(1) <= 128 && out_feats.size(0) < 4000000);
          project<<<dim3(out_feats.size(0), in_feats.size(0) / 1024 + 1), 1>>>(
              in_feats.data_ptr<float>(), out_feats.data_ptr<float>(), in_feats.size(1), out_feats.size(1));
        }
    """,
        line=2,
    ).values
    assert values["out_feats.size(1)"] > 128
    assert values.get("in_feats.size(0)") in (None, values["out_feats.size(0)"])


def test_the_tensors_of_a_projects_own_class_count_in_the_memory(example):
    witness = example("""
        __global__ void visit(int count);
        void f(const vendor::Array& x) { int count = x.shape()[0] * x.shape()[1]; visit<<<count / 256, 256>>>(count); }
    """)
    assert witness.bytes >= 2 * witness.reaches


def test_a_tensor_that_lists_its_innermost_axis_first_grows_its_rows(example):
    witness = example(
        """
        __global__ void clear(char* x, size_t step, int cols) { x[blockIdx.x * cols] = x[step]; }
        void f(ggml_tensor* x) {
          if (x->ne[0] < 100000) clear<<<x->ne[1], 1>>>((char*)x->data, x->nb[1], x->ne[0]);
        }
    """,
        line=2,
    )
    assert witness.values["x.size(0)"] == 4096 < witness.values["x.size(1)"]


def test_conditions_that_share_their_parts_are_walked_once():
    left, right = (terms.equal(Symbol(bit, "n", "scalar", 0, 9, 1), terms.const(3)) for bit in (1, 2))
    for _ in range(200):
        left, right = terms.both(left, right), terms.either(left, right)
    assert len(axes.equations([left])) == 2


def test_a_count_that_a_width_multiplies_counts_rows(example):
    values = example("""
        __global__ void clear(float* x, int depth) { x[blockIdx.x * depth] = 0; }
        void f(float* x, int count, int depth) { clear<<<count, 1>>>(x, depth); }
    """).values
    assert values == {"count": 2**20 + 1, "depth": 4096}


def test_a_table_gets_no_rows_from_indices_that_were_not_chosen(example):
    witness = example("""
        __global__ void gather(float* table, long* ids, float* out, int width) {
          for (int i = threadIdx.x; i < width; i += blockDim.x)
            out[blockIdx.x * width + i] = table[ids[blockIdx.x] * width + i];
        }
        void f(at::Tensor table, long* ids, float* out, int tokens) {
          TORCH_CHECK(table.dim() == 2 && table.size(1) < 100000);
          gather<<<tokens, 256>>>(table.data_ptr<float>(), ids, out, table.size(1));
        }
    """)
    assert (witness.shapes, witness.values) == ({}, {"table.size(1)": 4096, "tokens": 2**20 + 1})


def test_an_example_names_the_product_that_it_overflows(scan_files):
    code = """
        __global__ void clear(float* x, int seq_len, int hidden) {
          const int batch = blockIdx.x;
          x[batch * seq_len * hidden] = 0;
        }
        void f(float* x, int batch, int seq_len, int hidden) {
          if (hidden == 1 || hidden == 1024) clear<<<batch, 1>>>(x, seq_len, hidden);
        }
    """
    [finding] = scan_files({"k.cu": code})
    values = finding.witness.values
    assert "`batch * seq_len`" in finding.message
    assert values["batch"] * values["seq_len"] < 2**31 <= finding.witness.reaches
    assert finding.witness.expression == "batch * seq_len * hidden"


def test_an_example_leaves_a_margin_where_a_remainder_may_skip_values(example):
    code = """
        __global__ void clear(float* x, int rows, int width) {
          const int row = blockIdx.x * 4 % rows + threadIdx.y;
          x[row * width] = 0;
        }
        void f(float* x, int rows, int width) { clear<<<rows / 4, dim3(1, 4)>>>(x, rows, width); }
    """
    assert example(code).reaches >= 2**31 + 2**21


def test_an_example_of_one_launch_limit_keeps_within_the_others(example):
    code = """
        __global__ void clear(float* x, long hidden) { x[blockIdx.y * hidden + threadIdx.x] = 0; }
        void f(float* x, int tokens, int hidden) { clear<<<dim3(1, tokens), hidden>>>(x, hidden); }
    """
    witness = example(code)
    assert (witness.values["tokens"], witness.values["hidden"]) == (65536, 1024)
