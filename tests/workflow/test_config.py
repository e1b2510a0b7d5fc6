import pytest

from kscan.config import parse_size


@pytest.mark.parametrize(("name", "header"), [("kscan.toml", ""), ("pyproject.toml", "[tool.kscan]\n")])
def test_config_is_found_from_anywhere(project, monkeypatch, name, header):
    project.write("src/fill.cu", project.faulty())
    project.write(name, f'\ufeff{header}ignore = ["index-overflow"]\n'.replace("\n", "\r\n"))
    assert project.found() == []
    assert project.found("--select", "index-overflow") == [("src/fill.cu", 6)]
    monkeypatch.chdir("src")
    assert project.found("fill.cu") == []
    monkeypatch.chdir(project.root.parent)
    assert project.found("project/src") == []


def test_a_pyproject_with_nothing_for_kscan_is_left_alone(project):
    project.write("fill.cu", project.faulty())
    project.write("pyproject.toml", "[project\n")
    assert project.found() == [("fill.cu", 6)]


def test_excludes_and_gitignore(project):
    for folder in ("src", "third_party", "build"):
        project.write(f"{folder}/fill.cu", project.faulty(folder))
    project.write("kscan.toml", 'exclude = ["/third_party"]')
    project.write(".gitignore", "build/\n")
    assert project.found() == [("src/fill.cu", 6)]
    assert project.found("third_party/fill.cu") == []  # hooks name every file that changed
    assert project.found("--exclude", "src/") == []


def test_excludes_start_at_the_config_files_folder(project):
    project.write("lib/vendor/fill.cu", project.faulty("a"))
    project.write("lib/own/vendor/fill.cu", project.faulty("b"))
    project.write("lib/kscan.toml", 'exclude = ["/vendor"]')
    assert project.found("lib") == [("lib/own/vendor/fill.cu", 6)]


def test_excludes_outside_git(project, monkeypatch):
    project.write("../plain/src/vendor/fill.cu", project.faulty("a"))
    project.write("../plain/src/fill.cu", project.faulty("b"))
    project.write("../plain/pyproject.toml", '[tool.kscan]\nexclude = ["src/vendor"]')
    monkeypatch.chdir("../plain")
    assert project.found("src") == project.found() == [("src/fill.cu", 6)]


def test_defines_come_from_the_config_and_flags_win(project):
    project.write("fill.cu", project.faulty().replace("int row", "INDEX row"))
    project.write("kscan.toml", '[defines]\nINDEX = "int"')
    assert project.found() == [("fill.cu", 6)]
    assert project.found("-D", "INDEX=int64_t") == []


def test_a_bound_in_the_config_counts_as_a_guard(project):
    project.write("fill.cu", project.faulty())
    project.write("kscan.toml", "[bounds]\nrows = 1024")
    assert project.found() == []


def test_a_convention_in_the_config_lowers_confidence(project):
    project.write("fill.cu", project.faulty())
    project.write("kscan.toml", "[conventions]\nrows = 1024")
    assert project.found() == []
    assert project.found("--min-confidence", "low") != []


def test_a_floor_in_the_config_counts_towards_memory(project):
    project.write("fill.cu", project.faulty())
    project.write("kscan.toml", "[floors]\nrows = 1000000\ncols = 65536")
    assert project.found() == []


def test_a_guard_in_the_config_is_understood(project):
    project.write(
        "fill.cu",
        project.faulty().replace("if (cols > 65536 || rows > 1000000) return;", "INSIST(0, rows < 999 && cols < 999);"),
    )
    assert project.found() != []
    project.write("kscan.toml", "[guards]\nINSIST = 1")
    assert project.found() == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("excludes = []", "did you mean `exclude`"),
        ('gpu_memory = "80GB"', "did you mean `gpu-memory`"),
        ('select = ["index-overflows"]', "did you mean `index-overflow`"),
        ('select = "index-overflow"', "`select`"),
        ('target = "hip"', "values are: cuda, rocm, both"),
        ("gpu-memory = 80", "with a unit"),
        ("version = 2\nfuture = true", "upgrade"),
        ("select = [", "TOML"),
        ('[bounds]\ncols = 8\nrows = "4096"\nheads = 8', "got `str` - at `bounds.rows`"),
        ("[defines]\nTILE = 8\nSIZES = [8]", "`defines.SIZES`"),
        ('[dispatchers.BY_TYPE]\nT = ["int"]\nU = ["int", 8]', "`dispatchers.BY_TYPE.U.1`"),
    ],
)
def test_mistakes_name_the_file_and_the_cause(project, text, cause):
    project.write("kscan.toml", text)
    message = project.refusal()
    assert "kscan.toml" in message
    assert cause in message


@pytest.mark.parametrize(
    ("text", "size"), [("80GB", 80 * 10**9), ("24 GiB", 24 * 2**30), ("1.5t", 15 * 10**11), (10**10, 10**10)]
)
def test_sizes(text, size):
    assert parse_size(text) == size
