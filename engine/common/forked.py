"""`map` in forked processes, for functions made of so many short steps that threads would contend for the GIL."""

import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from typing import Any

from engine.common.prefetch import shut_down_on_exit

MAX_PROCESSES = 8
CHUNK_SIZE = 32
_inherited_function: list[Callable[[int], Any]] = []  # child processes inherit it, so it need not be picklable


def map_in_forks[R](function: Callable[[int], R], count: int) -> Iterator[R]:
    """Yield `function(index)` for each index in `range(count)`, in order.

    `function` must be fork-safe: it may use no connection, and no library that keeps threads, such as torch.
    """
    # The first chunk runs in this process, so that the children inherit the kernels that it loads.
    yield from map(function, range(min(count, CHUNK_SIZE)))
    if count > CHUNK_SIZE:
        _inherited_function[:] = [function]
        pool = ProcessPoolExecutor(min(os.cpu_count() or 1, MAX_PROCESSES), multiprocessing.get_context("fork"))
        with shut_down_on_exit(pool):
            yield from pool.map(_call_inherited_function, range(CHUNK_SIZE, count), chunksize=CHUNK_SIZE)


def _call_inherited_function(index: int) -> Any:
    return _inherited_function[0](index)
