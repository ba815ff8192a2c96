"""Files that no row references: garbage if this database can prove so, and unknown otherwise."""

import math
from itertools import chain

from sqlalchemy import select

from db.artifacts import (
    ARTIFACT_DIRECTORIES,
    FIGURES_DIRECTORY,
    INPUTS_DIRECTORY,
    MARKER_DIRECTORY,
    UPLOADS_DIRECTORY,
    parse_job_id,
)
from db.home import Home
from db.repositories.jobs import JobState, list_input_keys
from db.repositories.triages import list_triage_directories
from db.schema import artifacts, jobs, models, parts, results
from db.sql import now

# By directory, how long a temporary copy may take to reach the job or the page that it is for.
_GRACE_SECONDS = {UPLOADS_DIRECTORY: 600.0, FIGURES_DIRECTORY: 600.0, INPUTS_DIRECTORY: 3600.0}
_LEGACY_MARKER_KEY = "shared-with-another-database.txt"  # written up to schema 0003


def collect_garbage(home: Home) -> None:
    """Delete the files that this database recorded and that no row references, such as those of a killed job."""
    # In this order: a job that has ended by the second query has written its rows before the third.
    with home.transaction() as connection:
        query = select(artifacts.c.key, artifacts.c.directory, now() - artifacts.c.created_at)
        records = connection.execute(query).all()
    with home.transaction() as connection:
        running_job_ids = set(connection.scalars(select(jobs.c.id).filter_by(state=JobState.RUNNING)))
    referenced_keys = _list_referenced_keys(home)
    for key, directory, age_seconds in records:
        if key in referenced_keys or directory in referenced_keys or parse_job_id(key) in running_job_ids:
            continue
        if age_seconds >= _get_grace_seconds(key):
            home.artifacts.remove(key)


def list_unknown_keys(home: Home) -> list[str]:
    """Return the files in the store's own directories that no row references and that are not provably garbage.

    Raises SquallError if the store belongs to another database.
    """
    home.artifacts.verify_ownership()
    # Files are listed first, since a key is recorded before its file is written.
    stored_keys = set().union(*map(home.artifacts.files.list_keys, ARTIFACT_DIRECTORIES))
    recorded_keys = home.artifacts.list_recorded_keys()
    referenced_keys = _list_referenced_keys(home)
    return sorted(
        key
        for key in stored_keys - referenced_keys
        if key not in recorded_keys
        or (_get_grace_seconds(key) == math.inf and key.rpartition("/")[0] not in referenced_keys)
    )


def list_foreign_markers(home: Home) -> list[str]:
    """Return the keys of the markers that show that another database also uses the store."""
    files = home.artifacts.files
    own_prefix = home.artifacts.get_marker_key().partition(".")[0]  # also of its markers from earlier locations
    marker_keys = [key for key in files.list_keys(MARKER_DIRECTORY) if not key.startswith(own_prefix)]
    return sorted(marker_keys) + ([_LEGACY_MARKER_KEY] if files.has_file(_LEGACY_MARKER_KEY) else [])


def _get_grace_seconds(key: str) -> float:
    """Return infinity for a model or result that no job wrote, since nothing shows that its import has ended."""
    return _GRACE_SECONDS.get(key.partition("/")[0], math.inf if parse_job_id(key) is None else 0)


def _list_referenced_keys(home: Home) -> set[str]:
    """Return the keys of files, and of directories of predictions and triage blocks."""
    keys = list_input_keys(home)
    queries = (
        select(jobs.c.checkpoint),
        select(parts.c.counts),
        select(*models.c["checkpoint", "probe"]),
        select(*results.c["arrays", "predictions"]),
    )
    with home.transaction() as connection:
        keys += list_triage_directories(connection)
        for query in queries:
            keys += chain(*connection.execute(query))
    return set(filter(None, keys))
