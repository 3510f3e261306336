"""The kernels on a CPU without a fused multiply-add instruction."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="needs x86")

PRINT_ASSEMBLY = """
import numba
from tallybayes.kernels.simd import fma, reduce_sum, splat

function = numba.njit("f8(f8, f8)")(lambda a, b: reduce_sum(fma(splat(a), splat(b), splat(b))))
print(*function.inspect_asm().values())
"""


def run_python(cpu_name, *arguments):
    environment = os.environ | {"NUMBA_CPU_NAME": cpu_name, "NUMBA_CPU_FEATURES": ""}
    result = subprocess.run(
        [sys.executable, *arguments], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_fma_is_not_emulated_by_a_library_call():
    assert "fma" not in run_python("nehalem", "-c", PRINT_ASSEMBLY)


def test_fma_is_an_instruction_if_the_cpu_has_it():
    assert "vfmadd" in run_python("haswell", "-c", PRINT_ASSEMBLY)


@pytest.mark.slow
def test_kernels_keep_their_precision_without_fma():
    paths = [Path(__file__).with_name(f"test_{name}.py") for name in ("gaussian", "vector_math")]
    run_python("nehalem", "-m", "pytest", "-xq", *paths)
