"""torch._masked_softmax with more than 2^31 elements of x (aten/src/ATen/native/cuda/PersistentSoftmax.cuh:75)."""
import torch

X_SHAPE, MASK_SHAPE = (3, 300, 480), (3, 300, 480)
COPIES, CONTROL_COPIES, CHUNK = 5_220, 2_236, 310
BYTES_NEEDED, RESULT_BYTES = 13_500_000_000, 864_000


def run(copies):
    torch.manual_seed(0)
    x = torch.empty(X_SHAPE, dtype=torch.float16, device="cuda").uniform_(-1, 1).repeat(copies, 1, 1)
    mask = torch.randint(0, 2, MASK_SHAPE, dtype=torch.bool, device="cuda").repeat(copies, 1, 1)
    torch.full((copies * RESULT_BYTES,), 255, dtype=torch.uint8, device="cuda")  # so unwritten results show
    out = torch._masked_softmax(x, mask, 2, 2)
    return [("out", out, 0)]


def check(copies):  # tiled inputs give tiled results
    for (name, want, dim), (_, got, _) in zip(run(1), run(copies)):
        tolerance = 0.02 * want.float().abs().max() if want.is_floating_point() else 0
        tiles = got.detach().unflatten(dim, (-1, want.size(dim))).movedim(dim, 0)
        for n, chunk in enumerate(tiles.split(CHUNK)):
            error = (chunk.float() - want.detach().float()).abs_()
            first = n * CHUNK + (error <= tolerance).flatten(1).all(1).int().argmin()
            assert error.max() <= tolerance, f"{name} is wrong in copy {first}, by up to {error.max():g}"


def test_masked_softmax():
    if torch.cuda.mem_get_info()[0] < BYTES_NEEDED:
        raise __import__("unittest").SkipTest(f"needs {BYTES_NEEDED / 2**30:.1f} GiB of free GPU memory")
    check(CONTROL_COPIES)
    check(COPIES)


if __name__ == "__main__":
    test_masked_softmax()
