"""A change reaches the files that its code calls into, and not their neighbours."""

from kscan import Options
from kscan.api import Scanner

LAUNCHER = "__global__ void NAME_kernel(int n) {}\nvoid NAME(int n) { NAME_kernel<<<n, 1>>>(n); }\n"


def test_calls_are_followed_but_not_into_operators_or_private_namesakes(tmp_path):
    files = {
        "aten/src/ATen/native/native_functions.yaml": "- func: public_op(int n) -> ()\n",
        "host/caller.cpp": "void entry(int n) { helper(n); public_op(n); hidden(n); }\n",
        "gpu/helper.cu": LAUNCHER.replace("NAME", "helper"),
        "gpu/public.cu": LAUNCHER.replace("NAME", "public_op"),
        "gpu/hidden.cu": "namespace {\n" + LAUNCHER.replace("NAME", "hidden") + "}\n",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    before = {tmp_path / "host/caller.cpp": b"void entry(int n) {}\n"}
    assert Scanner().affected_files(before, Options(root=tmp_path, cache=False)) == [tmp_path / "gpu/helper.cu"]
