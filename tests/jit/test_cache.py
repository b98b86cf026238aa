"""The cache of compiled kernels."""

from concurrent.futures import ThreadPoolExecutor

import numba
import psutil
import pytest

from streamrec.jit import cache, compiler
from streamrec.pipelines.cluster.compiling import compiling_aside


def triple(number):
    return 3 * number


def is_loaded_from_the_cache():
    compiled = compiler.kernel(triple)
    assert compiled(14) == 42
    return bool(compiled.stats.cache_hits)


def flipped(content):
    middle = len(content) // 2
    return content[:middle] + bytes([content[middle] ^ 0xFF]) + content[middle + 1 :]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("damage", [lambda _: b"", lambda content: content[:40], flipped])
def test_a_damaged_kernel_is_compiled_again_and_kept(tmp_path, monkeypatch, suffix, damage):
    monkeypatch.setenv("STREAMREC_CACHE", str(tmp_path))
    assert not is_loaded_from_the_cache()
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert not is_loaded_from_the_cache()
    assert is_loaded_from_the_cache()


def test_a_kernel_that_another_is_compiling_is_waited_for_and_loaded(tmp_path, monkeypatch):
    monkeypatch.setenv("STREAMREC_CACHE", str(tmp_path))
    first, second = compiler.kernel(triple), compiler.kernel(triple)
    assert not compiler.is_being_compiled(second)
    with ThreadPoolExecutor(1) as pool:
        with first._cache.locked():
            assert compiler.is_being_compiled(second)
            waiting = pool.submit(second, 14)
            first.compile((numba.int64,))
            assert not waiting.done()
        assert waiting.result() == 42
    assert second.stats.cache_hits


def test_a_kernel_is_filed_anew_when_a_module_that_it_imports_changes(tmp_path, monkeypatch):
    assert (cache._ROOT / "jit/cache.py").is_file()
    monkeypatch.setattr(cache, "_ROOT", tmp_path)
    (tmp_path / "caller.py").write_text("from streamrec.callee import step\n")
    digests = set()
    for step in (1, 2):
        (tmp_path / "callee.py").write_text(f"step = {step}\n")
        cache._module.cache_clear()
        digests.add(cache._digest.__wrapped__(tmp_path / "caller.py"))
    assert len(digests) == 2


@pytest.mark.parametrize("quiet", [False, True])
def test_a_job_says_once_that_it_compiles_and_not_when_it_loads(tmp_path, monkeypatch, capsys, quiet):
    monkeypatch.setenv("STREAMREC_CACHE", str(tmp_path))
    for said in (not quiet, False):
        with compiling_aside(quiet):
            assert (compiler.kernel(triple)(2), compiler.kernel(triple)(2.5)) == (6, 7.5)
        assert capsys.readouterr().err.count("Compiling") == said
        assert not [child for child in psutil.Process().children() if "examples" in str(child.cmdline())]
