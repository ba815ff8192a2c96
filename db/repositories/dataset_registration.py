"""Inserts and deletes registered datasets, together with the rows that depend on them."""

from sqlalchemy import delete, insert

from db import schema
from db.home import Home
from db.repositories.boards import increment_boards_version, store_simulated_flag
from db.repositories.dataset_reports import save_dataset_report
from db.repositories.job_dataset_paths import update_dataset_path
from db.repositories.split_identities import build_split_row
from engine.datasets import get_dataset_kind
from engine.datasets.description import FOLDER_KIND
from engine.datasets.identity import SplitIdentity
from engine.datasets.validation import DatasetReport
from engine.scans.scan import Scan


def save_dataset(
    home: Home,
    name: str,
    *,
    kind: str,
    path: str,
    label_map: str,
    description: str,
    identities: dict[str, SplitIdentity],
    report: DatasetReport,
    preview: Scan | None,
) -> None:
    """Register the dataset `name` in one transaction, replacing any earlier one. `identities` is keyed by split.

    Unfinished runs whose copy of the dataset no longer exists are pointed to `path`.
    """
    row = {"name": name, "kind": kind, "path": path, "label_map": label_map, "description": description}
    with home.transaction() as connection:
        connection.execute(delete(schema.datasets).filter_by(name=name))
        connection.execute(insert(schema.datasets).values(row))
        for split, identity in identities.items():
            connection.execute(insert(schema.splits).values(dataset=name, name=split, **build_split_row(identity)))
        increment_boards_version(connection)
        if kind == FOLDER_KIND:
            fingerprints = {identity.fingerprint for identity in identities.values()}
            store_simulated_flag(connection, fingerprints, get_dataset_kind(kind, description).simulated)
        save_dataset_report(connection, name, report, preview)
        update_dataset_path(connection, name, kind, path)


def delete_dataset(home: Home, name: str) -> None:
    """Delete the registration of the dataset `name`, with its splits and its report. Its results stay."""
    with home.transaction() as connection:
        connection.execute(delete(schema.datasets).filter_by(name=name))
        connection.execute(delete(schema.dataset_reports).filter_by(dataset=name))
