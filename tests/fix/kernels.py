"""Seeded kernels that have a 32-bit fault, and that do what makes widening dangerous.

They mix signs, go below zero, hash on purpose, and hand their offsets to references, templates and lists.
"""

from random import Random

INPUTS = [(4, 1, 4), (4, -1, -1), (3, 0, -3), (5, -7, 2), (1, 2, -4), (8, 40503, 8)]  # cols, shift and pitch
TYPES = ["int", "int", "int", "unsigned", "unsigned", "auto", "int64_t", "size_t", "index_@"]
HELPERS = """\
typedef {index} index_@;
struct Shape@ {{ {field} stride; int last; }};
#define EACH@(i, n) for (int i = blockIdx.x * blockDim.x + threadIdx.x; i < (n); i += blockDim.x * gridDim.x)
#define AT@(r, c) ((r) * cols + (c))
template <class T> __device__ T least@(T a, T b) {{ return a < b ? a : b; }}
__device__ void bump@(int& value) {{ value += 1; }}
__device__ int kind@(int) {{ return 1; }}
__device__ int kind@(unsigned) {{ return 2; }}
__device__ int kind@(long) {{ return 3; }}
__device__ int kind@(unsigned long) {{ return 4; }}
__device__ {result} start@({parameter} row, int cols) {{ return row * cols; }}
__device__ float load@(const float* in, {parameter} at, int n) {{ return at < n ? in[at] : -1.f; }}
"""
ROWS = ["blockIdx.x", "row", "row", "(blockIdx.x - 1)", "(row - 1)", "(row + shift)", "(blockIdx.x + shift)"]
WIDTHS = ["cols", "cols", "cols", "(cols - 1)", "shape.stride", "(cols + 1)", "pitch", "pitch"]
COLUMNS = ["threadIdx.x", "col", "col", "(threadIdx.x - 1)", "(col - 2)", "shift", "threadIdx.x * step", "1u", "-1"]
BOUNDS = ["n", "n", "n - 1", "cols * 3", "blockDim.x * 3", "shape.last", "limit", "limit - 1", "limit64"]
STATEMENTS = [
    "out[{v}] += in[{v}];",
    "out[{v} + 8] += 1.f;",
    "if ({v} < {bound}) out[{v}] += 2.f;",
    "if ({v} >= 0 && {v} < {bound}) out[{v}] += 3.f;",
    "if ({v} - 1 < {bound}) out[{v}] += 4.f;",
    "if ((unsigned){v} < {bound}) out[{v}] += 5.f;",
    "if ({v} + {column} < {bound}) sum += 6.f;",
    "if ({v} == {column}) sum += 7.f;",
    "if ({v} - limit64 < 0) sum += 8.f;",
    "if ({v} >= {bound}) {{ *total += sum; return; }}",
    "sum += {v} % 4;",
    "sum += ({v} - 1) % 8;",
    "sum += {v} / blockDim.x % 16;",
    "sum += ({v} + blockDim.x - 1) / blockDim.x % 16;",
    "sum += ({v} >> 1) & 255;",
    "sum += ({v} ^ col) % 32;",
    "sum += ~{v} % 16;",
    "sum += {v} * 0.5f < 100;",
    "sum += ({v} * 2654435761u >> 20) % 64;",
    "{{ unsigned hash = {v} * seed; hash ^= hash >> 15; sum += hash % 101; }}",
    "sum += ({v} << 28) >> 28 & 63;",
    "sum += kind@({v});",
    "sum += sizeof({v});",
    "sum += least@(in[col], 2.5f);",
    "{{ decltype({v}) most = 9; sum += least@({v}, most) < 5; }}",
    "{{ int copy = {v}; sum += least@(copy, n) < 5; out[copy + 8] += 1.f; }}",
    "{{ int copy = {v}; out[std::max(copy, 0)] += 1.f; }}",
    "{{ int copy = {v}; out[min(copy, n) + 8] += 1.f; }}",
    "{{ int copy = {v}; out[max(copy / 2, 0)] += in[copy + 8]; }}",
    "{{ unsigned copy = {v}; out[min(copy, limit)] += 1.f; }}",
    "{{ int copy = {v}; bump@(copy); out[copy + 8] += 1.f; }}",
    "{{ int copy = {v}, other = 1; std::swap(copy, other); out[other + 8] += copy; }}",
    "{{ int copy = {v}; int pair[2] = {{copy, 1}}; out[copy + 8] += pair[0]; }}",
    "{{ int copy = {v}; Shape@ made{{1, copy}}; out[copy + 8] += made.last; }}",
    '{{ int copy = {v}; char text[16]; sum += snprintf(text, 16, "%d", copy); out[copy + 8] += 1.f; }}',
    "{{ auto twice = [&](int x) {{ return x + col; }}; out[twice({v}) + 8] += 1.f; }}",
    "sum += load@(in, {v}, n);",
    "out[{v} < {bound} ? {v} : threadIdx.x] += 1.f;",
    "{v} += {column};",
    "{v} -= blockDim.x;",
    "{v} /= 2;",
    "{v} %= 16;",
    "for (int i = 0; i < 2; ++i, {v} += cols) if ({v} < {bound}) out[{v}] += 1.f;",
    "EACH@(i, n) {{ out[i] += min(i, cols); }}",
]


def _offset(random: Random, variables: list[str]) -> str:
    row, width, column = random.choice(ROWS), random.choice(WIDTHS), random.choice(COLUMNS)
    if variables and random.random() < 0.5:
        earlier = random.choice(variables)
        return random.choice(
            [f"{earlier} + {column}", f"{earlier} - {column.lstrip('-')}", f"{earlier} * 2 + {column}"]
        )
    product = f"{row} * {width}"
    return random.choice(
        [
            *[f"{product} + {column}"] * 3,
            f"{column} + {product}",
            product,
            f"AT@({row}, {column})",
            f"start@({row}, cols)",
        ]
    )


def kernel(seed: int) -> str:
    """`kernel_SEED`, and `run_SEED`, which launches it on 4 threads in each of `rows` blocks."""
    random, variables = Random(seed), list[str]()
    signs = {
        name: random.choice(["int", "unsigned"]) for name in ("index", "field", "result", "parameter", "row", "count")
    }
    lines = [f"{signs['row']} row = blockIdx.x;", "int col = threadIdx.x;", "int step = -1;", "float sum = 0;"]
    for name in "abc"[: random.randint(1, 3)]:
        lines.append(f"{random.choice(TYPES)} {name} = {_offset(random, variables)};")
        variables.append(name)
        for _ in range(random.randint(1, 2)):
            fill = {"v": random.choice(variables), "bound": random.choice(BOUNDS), "column": random.choice(COLUMNS)}
            lines.append(random.choice(STATEMENTS).format(**fill))
    last = random.choice(variables)
    lines += [random.choice([f"out[{last} + 16] += 1.f;", f"if ({last} < n) out[{last}] += 1.f;"]), "*total += sum;"]
    body = "".join(f"  {line}\n" for line in lines)
    text = f"""{HELPERS.format(**signs)}
__global__ void kernel_@(const float* in, float* out, float* total, Shape@ shape, int cols, int shift, int pitch,
                         int n, unsigned limit, int64_t limit64, unsigned seed) {{
{body}}}
void run_@(const float* in, float* out, float* total, int rows, int cols, int shift, int pitch, unsigned seed) {{
  {signs["count"]} n = rows * cols;
  Shape@ shape;
  shape.stride = cols;
  shape.last = n - 1;
  kernel_@<<<rows, 4>>>(in, out, total, shape, cols, shift, pitch, n, n, n, seed);
}}
"""
    return text.replace("@", str(seed))
