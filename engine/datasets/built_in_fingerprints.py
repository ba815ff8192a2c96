"""Fingerprints of the datasets that need no files."""

from functools import cache

from engine.datasets import open_dataset
from engine.datasets.identity import compute_split_identity


@cache
def get_built_in_fingerprint(name: str, split: str) -> str:
    """Return the fingerprint of `split` of the built-in dataset `name`."""
    return compute_split_identity(open_dataset(name, "")[split]).fingerprint
