"""torch.nn.functional.fractional_max_pool2d with more than 65,535 blocks along y (aten/src/ATen/native/cuda/FractionalMaxPool2d.cu:193)."""
import torch

X_SHAPE, SIZES = (1, 3, 4, 4), (2,)
COPIES, CONTROL_COPIES, CHUNK = 22_938, 9_830, 11_184_810
BYTES_NEEDED, RESULT_BYTES = 100_000_000, 24


def run(copies):
    torch.manual_seed(0)
    x = torch.empty(X_SHAPE, dtype=torch.float16, device="cuda").uniform_(-1, 1).repeat(1, copies, 1, 1)
    torch.full((copies * RESULT_BYTES,), 255, dtype=torch.uint8, device="cuda")  # so unwritten results show
    out = torch.nn.functional.fractional_max_pool2d(x, (2, 2), output_size=SIZES[0], return_indices=False)
    return [("out", out, 1)]


def check(copies):  # tiled inputs give tiled results
    for (name, want, dim), (_, got, _) in zip(run(1), run(copies)):
        tolerance = 0.02 * want.abs().max() if want.is_floating_point() else 0
        tiles = got.detach().unflatten(dim, (-1, want.size(dim))).movedim(dim, 0)
        for n, chunk in enumerate(tiles.split(CHUNK)):
            error = (chunk.float() - want.detach().float()).abs_()
            first = n * CHUNK + (error <= tolerance).flatten(1).all(1).int().argmin()
            assert error.max() <= tolerance, f"{name} is wrong in copy {first}, by up to {error.max():g}"


def test_fractional_max_pool2d():
    if torch.cuda.mem_get_info()[0] < BYTES_NEEDED:
        raise __import__("unittest").SkipTest(f"needs {BYTES_NEEDED / 2**30:.1f} GiB of free GPU memory")
    check(CONTROL_COPIES)
    check(COPIES)


if __name__ == "__main__":
    test_fractional_max_pool2d()
