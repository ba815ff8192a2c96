"""Counts of detected objects at increasing weather severities, from which operating limits are derived."""

from typing import NamedTuple

from sqlalchemy import delete, insert, select

from db.home import Home
from db.repositories.boards import increment_boards_version
from db.repositories.leases import Lease
from db.schema import object_counts
from engine import weather
from engine.scoring.objects import ObjectCounts


class ObjectCountsKey(NamedTuple):
    """Everything that determines a set of counts, apart from the weather effect. The fields are column names."""

    model_id: int
    fingerprint: str
    split: str
    label_map: str
    scans: int  # the number of the target's scans that were used
    weather_version: int = weather.VERSION


def save_object_counts(lease: Lease, key: ObjectCountsKey, counts_by_effect: dict[str, ObjectCounts]) -> None:
    """Store the counts of the leased job, replacing those of its earlier attempts."""
    columns = key._asdict() | {"job_id": lease.job_id}
    rows = [columns | {"effect": effect, "counts": counts.to_bytes()} for effect, counts in counts_by_effect.items()]
    with lease.transaction() as connection:
        increment_boards_version(connection)  # so that a page that waits for these counts reruns
        connection.execute(delete(object_counts).filter_by(job_id=lease.job_id))
        connection.execute(insert(object_counts), rows)


def find_object_counts(
    home: Home, key: ObjectCountsKey, effect: str, allow_more_scans: bool = False
) -> ObjectCounts | None:
    """Return the newest counts for `key` and `effect`, or None.

    With `allow_more_scans`, counts from more than `key.scans` scans also match, and the largest scan count wins.
    """
    columns = key._asdict()
    del columns["scans"]
    scan_count = object_counts.c.scans
    query = select(object_counts.c.counts).filter_by(effect=effect, **columns)
    query = query.where(scan_count >= key.scans if allow_more_scans else scan_count == key.scans)
    with home.transaction() as connection:
        data = connection.scalar(query.order_by(scan_count.desc(), object_counts.c.job_id.desc()).limit(1))
    return None if data is None else ObjectCounts.from_bytes(data)
