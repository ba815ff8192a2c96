"""The SIMD features of the host CPU, and the decorators that compile Numba kernels for it."""

import hashlib
import platform
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numba
import platformdirs
from numba.core.codegen import get_host_cpu_features

_cpu_features = get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES

HAS_BF16 = "+avx512bf16" in _cpu_features
LANES = 16 if "+avx512f" in _cpu_features else 8 if "+avx" in _cpu_features else 4  # float32 values in a vector
# AVX-512 and NEON have 32 vector registers; older x86 has 16.
_HAS_16_REGISTERS = platform.machine() == "x86_64" and LANES < 16
# A block of a matrix product is held in registers. This maps its width in vectors to the number of rows that fit
# beside the operands.
BLOCK_HEIGHTS = {1: 8, 2: 6, 3: 4} if _HAS_16_REGISTERS else {1: 8, 2: 8, 3: 8, 4: 6}

# Numba invalidates a cached kernel only when its own file changes, but these kernels inline code from other files.
# So the cache directory is named by a hash of all of those files.
_package_directory = Path(__file__).parent
_source_paths = [*sorted(_package_directory.glob("*.py")), _package_directory.with_name("keys.py")]
_source_hash = hashlib.sha256(b"".join(path.read_bytes() for path in _source_paths)).hexdigest()[:12]
_cache_root = Path(numba.config.CACHE_DIR or platformdirs.user_cache_dir("squall"))
numba.config.CACHE_DIR = str(_cache_root / "kernels" / _source_hash)

# A decorator for a single-threaded kernel, which is cached on disk and releases the GIL.
compile_serial_kernel = partial(numba.njit, cache=True, nogil=True, error_model="numpy")

# Numba's parallel rewrites other than prange cost compile time, and start threads for small arrays.
_DISABLED_REWRITES = ("comprehension", "reduction", "inplace_binop", "setitem", "numpy", "stencil", "fusion")


def compile_parallel_kernel(function: Callable[..., Any]) -> Any:
    """Return `function` compiled as by `compile_serial_kernel`, but with its `prange` loops run on several threads."""
    return compile_serial_kernel(parallel=dict.fromkeys(_DISABLED_REWRITES))(function)


@cache
def get_panel_vector_count(channel_count: int) -> int:
    """Return the width in vectors of the widest block that evenly divides `channel_count`, padded to full vectors."""
    vector_count = -(-channel_count // LANES)
    return max(width for width in BLOCK_HEIGHTS if vector_count % width == 0)
