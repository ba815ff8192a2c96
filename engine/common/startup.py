"""Faster process start-up."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def suspend_gc_for_imports() -> Iterator[None]:
    """Disable garbage collection in this context, and exclude every object that exists at its end from later ones.

    For imports: modules live until exit, yet the collector would traverse them while they load, later and at exit.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
