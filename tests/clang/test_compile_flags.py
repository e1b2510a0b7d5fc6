"""Only flags that affect parsing get from a build's commands to clang."""

import json
import shlex
from pathlib import Path

import pytest

from kscan.cpp.clang.commands import ClangError, command_for, read_database
from kscan.cpp.clang.flags import translate
from kscan.errors import KscanError
from kscan.options import Options


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("nvcc -DA -D B=1 -UC -Iinc -I /abs -c a.cu -o a.o", "-DA -DB=1 -UC -I/build/inc -I/abs"),
        ("nvcc --define-macro=A=1,B --include-path x,y -I=z", "-DA=1 -DB -I/build/x -I/build/y -I/build/z"),
        ("nvcc -isystem=/s -isystem /t --std c++17 -x cu", "-isystem/s -isystem/t -std=c++17 -xcu"),
        (r"nvcc '-DPAIR=a\,b' -gencode arch=compute_90,code=sm_90 -O3", "-DPAIR=a,b"),
        ("nvcc -Xcompiler -fPIC,-DHOST --compiler-options '-Wall -I inc' -Xptxas -DPTX", "-DHOST -I/build/inc"),
        ("nvcc --expt-relaxed-constexpr --pre-include prefix.h", "-D__CUDACC_RELAXED_CONSTEXPR__ -includeprefix.h"),
        ("hipcc -DPAIR=a,b --offload-arch=native -fno-gpu-rdc -std=gnu++20", "-DPAIR=a,b -std=gnu++20"),
        ("hipcc -Xclang -load -Xclang p.so -fplugin=p.so -MD -MF out.d -include-pch a.pch --config=x.cfg", ""),
        ("hipcc -include -pch -D", "-include/build/-pch"),
    ],
)
def test_translation(command, expected):
    words = shlex.split(command)
    assert list(translate(words, Path("/build"), nvcc=words[0] == "nvcc")) == expected.split()


def database(folder, **commands):
    rows = [
        {"directory": ".", "file": name.replace("_", "."), "command": command} for name, command in commands.items()
    ]
    (folder / "compile_commands.json").write_text(json.dumps(rows), encoding="utf-8-sig")
    return Options(build_dir=folder)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (
            r""""C:\Program Files\CUDA\bin\nvcc.exe" -Isrc\gpu -I"two words" -DA=\"it's\" -DB,C -Xcompiler=/DHOST""",
            [r"-I{}/src\gpu", "-I{}/two words", '-DA="it\'s"', "-DB", "-DC", "-DHOST"],
        ),
        (
            r"C:\PROGRA~1\cl.exe /nologo /DWIN32 /D A=1 /Iinc -external:Isys /FI pre.h -std:c++17 /Foa.obj @more.rsp",
            ["-DWIN32", "-DA=1", "-I{}/inc", "-isystem{}/sys", "-includepre.h", "-std=c++17", r"-I{}/a\b"],
        ),
    ],
    ids=["nvcc", "cl"],
)
def test_a_windows_command_is_split_by_windows_rules(tmp_path, command, expected):
    pytest.importorskip("mslex")
    (tmp_path / "more.rsp").write_bytes(b"-Ia\\b\r\n")
    flags = command_for(tmp_path / "a.cu", database(tmp_path, a_cu=command)).flags
    assert flags == [flag.format(tmp_path) for flag in expected]


def test_flag_files_are_read(tmp_path):
    (tmp_path / "includes.rsp").write_text('-I"two words" @more.rsp')
    (tmp_path / "more.rsp").write_text("-DMORE")
    options = database(tmp_path, a_cu="ccache nvcc --options-file includes.rsp -c a.cu")
    assert command_for(tmp_path / "a.cu", options).flags == [f"-I{tmp_path}/two words", "-DMORE"]


@pytest.mark.parametrize(
    ("flags", "reason"), [("@loop.rsp", "include each other"), ("@gone.rsp", "gone.rsp"), ("'-DA", "quotation")]
)
def test_a_broken_command_names_its_cause(tmp_path, flags, reason):
    (tmp_path / "loop.rsp").write_text("@loop.rsp")
    with pytest.raises(ClangError, match=reason):
        command_for(tmp_path / "a.cu", database(tmp_path, a_cu=f"nvcc {flags}"))


@pytest.mark.parametrize(
    ("name", "command", "language"),
    [("a_cu", "nvcc", "cuda"), ("a_cu", "hipcc", "hip"), ("a_cpp", "nvcc -x cu", "cuda"), ("a_cpp", "g++", "c++")],
)
def test_the_command_decides_the_language(tmp_path, name, command, language):
    assert command_for(tmp_path / name.replace("_", "."), database(tmp_path, **{name: command})).language == language


def test_a_header_is_seen_through_a_source_that_includes_it(tmp_path):
    (tmp_path / "detail").mkdir()
    (tmp_path / "detail/kernel.cuh").touch()
    (tmp_path / "detail/launch.h").write_text('#include "launch.h"\n#include "kernel.cuh"')
    (tmp_path / "b.cu").write_text("#include <launch.h>")
    options = database(tmp_path, a_cu="nvcc -DA", b_cu="nvcc -Idetail")
    assert command_for(tmp_path / "detail/kernel.cuh", options) == (tmp_path / "b.cu", "cuda", [f"-I{tmp_path}/detail"])
    assert command_for(tmp_path / "unused.cuh", options) == (tmp_path / "unused.cuh", "cuda", ["-DA"])


@pytest.mark.parametrize(
    ("text", "reason"), [(None, "cannot read"), ("[{", "not a compilation database"), ("[{}]", "`directory`")]
)
def test_a_broken_database_names_its_cause(tmp_path, text, reason):
    if text:
        (tmp_path / "compile_commands.json").write_text(text)
    with pytest.raises(KscanError, match=reason):
        read_database(tmp_path)
