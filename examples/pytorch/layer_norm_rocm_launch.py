"""torch.nn.functional.layer_norm with more than 2^32 threads along one dimension (aten/src/ATen/native/cuda/layer_norm_kernel.cu:891)."""
import torch

X_SHAPE, WEIGHT_SHAPE, BIAS_SHAPE, SIZES = (3, 1), (1,), (1,), (1,)
COPIES, CONTROL_COPIES, CHUNK = 2_936_013, 1_258_291, 44_739_242
BYTES_NEEDED, RESULT_BYTES = 500_000_000, 6


def run(copies):
    torch.manual_seed(0)
    x = torch.empty(X_SHAPE, dtype=torch.float16, device="cuda").uniform_(-1, 1).repeat(copies, 1)
    weight = torch.empty(WEIGHT_SHAPE, dtype=torch.float16, device="cuda").uniform_(-2, -1)
    bias = torch.empty(BIAS_SHAPE, dtype=torch.float16, device="cuda").uniform_(-2, -1)
    torch.full((copies * RESULT_BYTES,), 255, dtype=torch.uint8, device="cuda")  # so unwritten results show
    out = torch.nn.functional.layer_norm(x, (SIZES[0],), weight=weight, bias=bias)
    return [("out", out, 0)]


def check(copies):  # tiled inputs give tiled results
    for (name, want, dim), (_, got, _) in zip(run(1), run(copies)):
        tolerance = 0.02 * want.abs().max() if want.is_floating_point() else 0
        tiles = got.detach().unflatten(dim, (-1, want.size(dim))).movedim(dim, 0)
        for n, chunk in enumerate(tiles.split(CHUNK)):
            error = (chunk.float() - want.detach().float()).abs_()
            first = n * CHUNK + (error <= tolerance).flatten(1).all(1).int().argmin()
            assert error.max() <= tolerance, f"{name} is wrong in copy {first}, by up to {error.max():g}"


def test_layer_norm():
    if torch.cuda.mem_get_info()[0] < BYTES_NEEDED:
        raise __import__("unittest").SkipTest(f"needs {BYTES_NEEDED / 2**30:.1f} GiB of free GPU memory")
    check(CONTROL_COPIES)
    check(COPIES)


if __name__ == "__main__":
    test_layer_norm()
