"""The database's identity, its default model, and a record of each file that it wrote."""

import hashlib
import math
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress

import sqlalchemy as sa
from alembic import context, op

from db.file_store import FileStore
from engine.common.errors import SquallError
from engine.methods import list_built_in_methods
from engine.models.header import count_parameters

revision = "0004"
down_revision = "0003"

_SCANS_PER_BUNDLE = 64
_KEY_COLUMNS = (
    ("models", "checkpoint"),
    ("models", "probe"),
    ("results", "arrays"),
    ("jobs", "checkpoint"),
    ("parts", "counts"),
)
_JOBS = sa.table("jobs", sa.column("state"), sa.column("spec", sa.JSON), sa.column("outcome", sa.JSON))


def upgrade() -> None:
    installation = op.create_table(
        "installation",
        sa.Column("uid", sa.Text(), primary_key=True),
        sa.Column("default_model_id", sa.Integer(), sa.ForeignKey("models.id", ondelete="SET NULL")),
    )
    op.bulk_insert(installation, [{"uid": _generate_uid(op.get_bind())}])
    artifacts = op.create_table(
        "artifacts",
        sa.Column("key", sa.Text(), primary_key=True),
        sa.Column("directory", sa.Text(), index=True),
        sa.Column("created_at", sa.Double(), nullable=False),
    )
    rows = [
        {"key": key, "directory": key.rpartition("/")[0] if key.count("/") > 1 else None, "created_at": time.time()}
        for key in set(filter(None, _iterate_referenced_keys(op.get_bind())))
    ]
    op.bulk_insert(artifacts, rows)
    _update_parameter_counts(op.get_bind(), FileStore(context.config.attributes["settings"].artifacts_url))


def _generate_uid(connection: sa.Connection) -> str:
    """Derive the uid from the starter's random key, so that copies that are migrated separately get the same one."""
    starter_key = connection.scalar(sa.text("SELECT checkpoint FROM models WHERE runtime = 'built in' ORDER BY id"))
    return hashlib.sha256(starter_key.encode()).hexdigest()[:32] if starter_key else uuid.uuid4().hex


def _update_parameter_counts(connection: sa.Connection, files: FileStore) -> None:
    """Add the weights of methods that take part in prediction: GRC, and possibly any plug-in."""
    models = sa.table("models", *map(sa.column, ("id", "method", "checkpoint", "parameters")))
    is_affected = (models.c.checkpoint != "") & models.c.method.not_in(list_built_in_methods().keys() - {"grc"})
    for model_id, key in connection.execute(sa.select(models.c.id, models.c.checkpoint).where(is_affected)).all():
        with suppress(SquallError):  # a missing checkpoint keeps its count, and must not block the upgrade
            count = count_parameters(files.read(key))
            connection.execute(sa.update(models).where(models.c.id == model_id).values(parameters=count))


def _iterate_referenced_keys(connection: sa.Connection) -> Iterator[str | None]:
    """Yield keys from the rows alone, since the configured store may belong to another database."""
    for table, column in _KEY_COLUMNS:
        yield from connection.scalars(sa.text(f"SELECT {column} FROM {table}"))
    query = "SELECT predictions, boards.scans FROM results JOIN boards ON boards.id = board_id WHERE predictions != ''"
    for directory, scan_count in connection.execute(sa.text(query)):
        yield from (f"{directory}/{index}.safetensors" for index in range(math.ceil(scan_count / _SCANS_PER_BUNDLE)))
    for state, spec, outcome in connection.execute(sa.select(_JOBS)):
        match spec:
            case {"kind": "triage"} if outcome:
                yield from outcome["blocks"]
            case {"kind": "view" | "figure"} if outcome:
                yield outcome
            case {"kind": "view", "split": None, "scan": key}:
                yield key
            case {"file": {"uploaded": True, "location": key}} if state != "done":
                yield key
