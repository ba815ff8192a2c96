"""Computes the identity of a split from its files, and keeps its registration up to date."""

from pathlib import Path
from typing import Any

from sqlalchemy import select, update

from db.file_digests import open_digest_cache
from db.home import Home
from db.repositories.boards import increment_boards_version
from db.repositories.datasets import get_split_fingerprints
from db.repositories.legacy_fingerprints import migrate_legacy_fingerprint
from db.schema import datasets, splits
from engine.datasets.base import Frame
from engine.datasets.identity import SplitIdentity, compute_split_identity
from engine.datasets.split import SplitRef


def identify_frames(home: Home, frames: list[Frame]) -> SplitIdentity:
    """Return the identity of `frames`, reading only the files that are not in the home's digest cache."""
    with open_digest_cache(home) as digest_cache:
        return compute_split_identity(frames, digest_cache)


def identify_split(home: Home, split: SplitRef, frames: list[Frame]) -> SplitIdentity:
    """Return the identity of `frames`, the files of `split`, and update its registration if they have changed.

    The update makes the split's earlier boards outdated.
    """
    identity = identify_frames(home, frames)
    has_same_path = splits.c.dataset.in_(select(datasets.c.name).filter_by(name=split.dataset, path=split.path))
    is_changed = has_same_path & (splits.c.name == split.split) & (splits.c.fingerprint != identity.fingerprint)
    with home.transaction() as connection:
        if not connection.scalar(select(splits.c.name).where(is_changed)):
            return identity
    migrate_legacy_fingerprint(home, frames, identity)
    with home.transaction() as connection:
        connection.execute(update(splits).where(is_changed).values(build_split_row(identity)))
        increment_boards_version(connection)
    return identity


def build_split_row(identity: SplitIdentity) -> dict[str, Any]:
    """Return the columns of the table `splits` that store `identity`."""
    return {
        "scans": len(identity.minhash_signatures),
        "fingerprint": identity.fingerprint,
        "minhash_signatures": identity.minhash_signatures.tobytes(),
    }


def get_current_fingerprint(home: Home, split: SplitRef) -> str:
    """Return the fingerprint of the split's files if this machine has them, and the registered one otherwise."""
    if split.path and Path(split.path).exists():
        return identify_split(home, split, split.list_frames()).fingerprint
    return get_split_fingerprints(home, str(split)).pop()
