import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from ogive.native import cache, prebuild, subsystems
from ogive.native.processors import BASELINE, LEVELS
from tests.native import lanes, tiny

USE_TINY = "import tiny; print(tiny.triple(14))"
ANNOUNCEMENT = "ogive: compiling kernels for this first use; later starts are instant\n"


def start(code, folder):
    environment = {**os.environ, "OGIVE_CACHE_DIR": str(folder / "cache")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-B", "-c", code], cwd=folder, env=environment, **pipes)


def test_eight_first_uses_compile_once_and_an_edit_compiles_again(tmp_path):
    source = Path(tiny.__file__).read_text()
    (tmp_path / "tiny.py").write_text(source)
    outputs = [process.communicate() for process in [start(USE_TINY, tmp_path) for _ in range(8)]]
    assert sorted(outputs) == [("42\n", "")] * 7 + [("42\n", ANNOUNCEMENT)]
    assert start(USE_TINY, tmp_path).communicate() == ("42\n", "")
    (tmp_path / "tiny.py").write_text(source.replace("3 *", "4 *"))
    assert start(USE_TINY, tmp_path).communicate() == ("56\n", ANNOUNCEMENT)


@pytest.mark.parametrize(
    ("expression", "problem"),
    # From Python 3.12 on, a shorter end of the function would be copied into both branches.
    [("number.missing", "missing"), ("(number if number else None) + number + number + number", "sometimes None")],
)
def test_a_kernel_that_does_not_compile_is_named_and_not_cached(tmp_path, expression, problem):
    (tmp_path / "tiny.py").write_text(Path(tiny.__file__).read_text().replace("3 * number", expression))
    assert problem in start(USE_TINY, tmp_path).communicate()[1].partition("In tiny.triple")[2]
    assert not list(tmp_path.rglob("*.kernels"))


def test_code_loads_whose_imports_take_more_than_a_page_of_addresses(tmp_path):
    code = """
from llvmlite import binding as llvm
from ogive.native.compiler.build import object_file
from ogive.native.loader import link

names = [f"imported{number}" for number in range(600)]
for name in names:
    llvm.add_symbol(name, 1)
lines = [f"declare void @{name}()" for name in names]
lines += ["define ptr @caller() {", *(f"call void @{name}()" for name in names), "ret ptr @imported0", "}"]
module = llvm.parse_assembly(" ".join(lines))
llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
machine = llvm.Target.from_default_triple().create_target_machine(reloc="pic", codemodel="small")
print(link(object_file(module, machine)).get_function_address("caller") > 0)
"""
    assert start(code, tmp_path).communicate() == ("True\n", "")


def test_the_example_of_the_manual(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "kernels.md").read_text(encoding="utf-8")
    (tmp_path / "tally.py").write_text(manual.split("```python")[1].split("```")[0])
    code = "import array; from tally import *; print(add_all(Tally(), array.array('I', [1, 2])))"
    output, errors = start(code + "; add_all(Tally(), array.array('I', [2000]))", tmp_path).communicate()
    assert (output, errors.splitlines()[-1]) == ("3\n", "ValueError: 2000 is too large")


def test_a_plain_open_and_get_imports_neither_numba_nor_numpy(path):
    code = f"""
import sys, ogive
with ogive.open({str(path)!r}, keys="str", values="msgpack") as db:
    db["a"] = [1]
    db.compact()
    print(db.get("a"), {{"numba", "numpy"}} & set(sys.modules))
"""
    finished = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert (finished.stdout, finished.stderr) == ("[1] set()\n", "")


# Where the code is kept, with a compiler that only counts its calls


@pytest.fixture
def compilations(tmp_path, monkeypatch):
    calls = []
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("OGIVE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temporary"))
    monkeypatch.setattr(cache, "PREBUILT_FOLDER", str(tmp_path / "prebuilt"))
    monkeypatch.setattr(cache, "compile_in_child", lambda root, level: calls.append(root) or b"machine code")
    cache._announce.cache_clear()
    return calls


@pytest.fixture
def unwritable(tmp_path, monkeypatch):
    """A folder beneath a file, because root ignores permissions."""
    (tmp_path / "file").touch()
    monkeypatch.setenv("OGIVE_CACHE_DIR", str(tmp_path / "file" / "cache"))


def fetch_twice():
    for _ in range(2):
        assert cache.object_code(tiny.__name__, subsystems.modules_of(tiny.__name__), BASELINE) == b"machine code"


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:-1] + b"?"])
def test_a_damaged_file_is_replaced(tmp_path, compilations, capsys, damage):
    fetch_twice()
    (file,) = tmp_path.glob("cache/*.kernels")
    file.write_bytes(damage(file.read_bytes()))
    fetch_twice()
    assert len(compilations) == 2
    assert capsys.readouterr() == ("", ANNOUNCEMENT)


def test_an_unwritable_cache_gives_way_to_a_private_temporary_folder(tmp_path, compilations, unwritable):
    fetch_twice()
    (file,) = tmp_path.glob("temporary/*/*.kernels")
    assert len(compilations) == 1
    assert file.parent.stat().st_mode & 0o777 == 0o700


def test_a_temporary_folder_that_others_can_fill_is_not_used(tmp_path, compilations, unwritable):
    fetch_twice()
    (file,) = tmp_path.glob("temporary/*/*.kernels")
    cache.store(str(file), b"other code")
    file.parent.chmod(0o777)
    fetch_twice()
    assert len(compilations) == 3


def test_with_nowhere_to_write_each_start_compiles(tmp_path, compilations, unwritable):
    (tmp_path / "temporary").rmdir()
    (tmp_path / "temporary").touch()
    fetch_twice()
    assert len(compilations) == 2


def test_prebuilt_code_needs_no_compiler_and_no_cache(tmp_path, compilations):
    (tmp_path / "prebuilt").mkdir()
    name = cache.file_name(subsystems.modules_of(tiny.__name__), BASELINE)
    cache.store(str(tmp_path / "prebuilt" / name), b"machine code")
    fetch_twice()
    assert not compilations
    assert not (tmp_path / "cache").exists()


def test_a_wheel_has_every_level_of_a_subsystem_with_vectors(tmp_path, compilations, monkeypatch):
    monkeypatch.setattr(prebuild, "find_roots", lambda: [tiny.__name__, lanes.__name__])
    prebuild.prebuild()
    for level in LEVELS:
        cache.object_code(lanes.__name__, subsystems.modules_of(lanes.__name__), level)
    fetch_twice()
    assert len(compilations) == len(list((tmp_path / "prebuilt").iterdir())) == 1 + len(LEVELS)
