"""Stores a triage's labels and indicators for each sweep, without its points, in blocks that are written once."""

import json
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy import Connection, select

from db.home import Home
from db.repositories.jobs import get_progress_directory
from db.repositories.leases import Lease
from db.schema import jobs
from engine.common.npz import decode_npz, encode_npz
from engine.drives.sweep_indicators import SweepIndicators

SWEEPS_PER_BLOCK = 100  # part of the stored format


class LabelledSweep(NamedTuple):
    """What a triage stores for one sweep."""

    indicators: SweepIndicators | str  # an error message if the sweep could not be labelled
    labels: np.ndarray = np.zeros(0, np.uint8)  # one for each usable point
    unstable_mask: np.ndarray = np.zeros(0, bool)


def save_block(lease: Lease, sweeps: list[LabelledSweep]) -> str:
    """Store up to SWEEPS_PER_BLOCK `sweeps` as an artifact of the leased job, and return its key."""
    arrays: dict[str, Any] = {"signs": json.dumps([_serialize_indicators(sweep.indicators) for sweep in sweeps])}
    for offset, sweep in enumerate(sweeps):
        arrays[f"labels {offset}"] = sweep.labels
        arrays[f"unstable {offset}"] = np.packbits(sweep.unstable_mask)
    return lease.artifacts.add(get_progress_directory(lease.job_id), ".npz", encode_npz(arrays, compressed=True))


def read_sweep_indicators(home: Home, block_keys: list[str]) -> list[SweepIndicators | str]:
    """Return the indicators, or the error message, of every sweep in the blocks `block_keys`."""
    return [indicators for key in block_keys for indicators in _parse_block_indicators(_load_block(home, key))]


def read_labelled_sweep(home: Home, block_keys: list[str], index: int) -> LabelledSweep:
    """Return sweep `index` of the triage whose blocks are `block_keys`."""
    block_index, offset = divmod(index, SWEEPS_PER_BLOCK)
    block = _load_block(home, block_keys[block_index])
    labels = block[f"labels {offset}"]
    unstable_mask = np.unpackbits(block[f"unstable {offset}"], count=len(labels)) > 0
    return LabelledSweep(_parse_block_indicators(block)[offset], labels, unstable_mask)


def list_triage_directories(connection: Connection) -> list[str]:
    """Return the artifact directory of every triage run. Its blocks stay until the run is deleted."""
    job_ids = connection.scalars(select(jobs.c.id).where(jobs.c.spec["kind"].as_string() == "triage"))
    return [get_progress_directory(job_id) for job_id in job_ids]


def _parse_block_indicators(block: Mapping[str, Any]) -> list[SweepIndicators | str]:
    return [_parse_indicators(stored) for stored in json.loads(block["signs"].item())]


def _serialize_indicators(indicators: SweepIndicators | str) -> list[float | None] | str:
    """Return the values as a list, whose order is a stored format. An error message is stored unchanged."""
    if isinstance(indicators, str):
        return indicators
    return [
        indicators.point_count,
        indicators.range_p98,
        indicators.clutter_fraction,
        indicators.uncertainty,
        indicators.unstable_fraction,
        indicators.disputed_fraction,
    ]


def _parse_indicators(stored: list[Any] | str) -> SweepIndicators | str:
    if isinstance(stored, str):
        return stored
    return SweepIndicators(
        point_count=stored[0],
        range_p98=stored[1],
        clutter_fraction=stored[2],
        uncertainty=stored[3],
        unstable_fraction=stored[4],
        disputed_fraction=stored[5],
    )


def _load_block(home: Home, key: str) -> Mapping[str, Any]:
    return decode_npz(_read_artifact(home, key))


@lru_cache(4)
def _read_artifact(home: Home, key: str) -> bytes:
    return home.artifacts.read(key)
