"""Kernels are compiled ahead of their use, by a helper that nothing waits for."""

import os
import subprocess
import sys

import psutil
import pytest

from fedpca.matrices.rehearsal import compiling_ahead
from fedpca_common.simd.misses import LISTENERS

_KERNEL = "from fedpca_common.simd.kernels import kernel\n@kernel\ndef first(x): return x[0]\n"
_FIRST_USE = """
import numpy, psutil, dense_example
from fedpca.matrices.rehearsal import compiling_ahead
with compiling_ahead():
    assert dense_example.first(numpy.ones(1, "f4")) == 1
    print([child.cmdline()[-2:] for child in psutil.Process().children()])
print(psutil.Process().children())
"""
_STUDY = """
import sys, numpy, fedpca
from fedpca.matrices import blocks, rehearsal
from genotypes.filesets import generate, write_sites
from numba.core.dispatcher import Dispatcher
from pathlib import Path
from scipy import sparse

def products():
    return {
        (kernel, signature)
        for name, module in list(sys.modules.items()) if name.startswith("fedpca.matrices")
        for title, kernel in vars(module).items()
        if isinstance(kernel, Dispatcher) and title.endswith("times")
        for signature in kernel.signatures
    }

rehearsal.rehearse("dense", "float32")
rehearsal.rehearse("sparse", "float32")
rehearsal.rehearse("genotypes", "float64")
ready = products()
blocks._COMPILED_CELLS = blocks._COMPILED_ENTRIES = 1
rng = numpy.random.default_rng(0)
signal = rng.normal(size=(3, 900, 12)) @ rng.normal(size=(12, 700))
rows = (signal + rng.random(signal.shape)).astype("f4")
fedpca.simulate(list(rows))
fedpca.simulate([sparse.csr_array(part * (part > 1.3)) for part in rows])
fedpca.simulate(write_sites(Path(sys.argv[1]), generate(900, 4000, 12).thirds()))
# The findings need one product of dense rows before a helper could have it.
assert len(products() - ready) <= 1 < len(ready), products() - ready
"""


def python(code, *arguments, **how):
    return subprocess.check_output([sys.executable, "-c", code, *arguments], text=True, **how)


def test_only_a_first_run_starts_a_helper_and_it_is_ended(tmp_path):
    (tmp_path / "dense_example.py").write_text(_KERNEL)
    assert python(_FIRST_USE, cwd=tmp_path) == "[['dense', 'float32']]\n[]\n"
    assert python(_FIRST_USE, cwd=tmp_path) == "[]\n[]\n"


def test_with_no_cache_to_fill_there_is_no_helper(tmp_path):
    (tmp_path / "dense_example.py").write_text(_KERNEL)
    # No folder can be made where a file is, even by root.
    (blocked := tmp_path / "__pycache__").touch()
    places = dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"), str(blocked))
    assert python(_FIRST_USE, cwd=tmp_path, env=os.environ | places) == "[]\n[]\n"


def test_an_error_ends_the_helper_too():
    before = set(psutil.Process().children())
    with pytest.raises(KeyboardInterrupt), compiling_ahead():
        for _ in range(2):
            LISTENERS[-1]("fedpca.matrices.packed_kernels", ["uint8"])
        (helper,) = set(psutil.Process().children()) - before
        raise KeyboardInterrupt
    assert not helper.is_running()
    assert not LISTENERS


def test_the_helper_compiles_the_products_that_a_usual_study_needs(tmp_path, pytestconfig):
    python(_STUDY, tmp_path, cwd=pytestconfig.rootpath / "tests")


def test_two_processes_that_store_a_kernel_at_once_do_not_swap_its_code(tmp_path):
    (tmp_path / "dense_example.py").write_text(_KERNEL)
    # The index is as the first left it, and the second never saw that.
    use = "import numpy, dense_example; print(dense_example.first(numpy.full(1, 3, '{}')))"
    python(use.format("f4"), cwd=tmp_path, env=(env := os.environ | {"NUMBA_CACHE_DIR": "cache"}))
    (index,) = tmp_path.rglob("*.nbi")
    stored = index.read_bytes()
    index.unlink()
    python(use.format("i8"), cwd=tmp_path, env=env)
    index.write_bytes(stored)
    assert python(use.format("f4"), cwd=tmp_path, env=env) == "3.0\n"
