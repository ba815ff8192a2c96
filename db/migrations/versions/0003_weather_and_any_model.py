"""Adds each result's weather damage and run, model kinds, class sets, shards, and uids for exports."""

import json
import re
import uuid
from itertools import count

import numpy as np
import sqlalchemy as sa
from alembic import context, op

from db.file_store import FileStore, append_checksum
from engine.common.errors import SquallError
from engine.common.npz import decode_npz, encode_npz
from engine.scoring.bootstrap import resample_blocks

revision = "0003"
down_revision = "0002"

_MODEL_KIND_SQL = "CASE WHEN checkpoint = '' THEN 'predictions' WHEN source = '' THEN 'imported' ELSE 'trained' END"
_BUILT_IN_METHODS = """dguil dropout lasermix lidarweather mmd noise-aug pcl pointdr polarmix source-only squall
    strong-aug wide-aug"""
_JOBS = sa.table(
    "jobs",
    *map(sa.column, ("id", "name", "state", "error", "finished_at")),
    sa.column("spec", sa.JSON),
    sa.column("outcome", sa.JSON),
)
_STREETS_TRAINING_SCANS = 4000


def upgrade() -> None:
    connection = op.get_bind()
    op.add_column("models", sa.Column("method_code", sa.Text(), nullable=False, server_default=""))
    built_in_methods = tuple(_BUILT_IN_METHODS.split())
    op.execute(f"UPDATE models SET method_code = 'v1' WHERE source != '' AND method IN {built_in_methods}")
    op.add_column("models", sa.Column("kind", sa.Text(), nullable=False, server_default="trained"))
    op.add_column("models", sa.Column("code", sa.JSON()))
    op.add_column("models", sa.Column("probe", sa.Text()))
    op.execute(f"UPDATE models SET kind = {_MODEL_KIND_SQL}")
    op.execute("ALTER TABLE jobs RENAME COLUMN fruitless TO attempts_since_checkpoint")
    op.add_column("jobs", sa.Column("heard_at", sa.Double()))
    op.add_column("jobs", sa.Column("earlier_seconds", sa.Double(), nullable=False, server_default="0"))
    op.execute("UPDATE jobs SET heard_at = COALESCE(finished_at, started_at)")
    # The record of a viewed scan is kept for a day only, and workers announce themselves again. Both have changed.
    for table in ("log_lines", "curve_points"):
        op.execute(f"DELETE FROM {table} WHERE job_id IN (SELECT id FROM jobs WHERE queue = 'scans')")
    op.execute("DELETE FROM jobs WHERE queue = 'scans'")
    op.execute("DELETE FROM workers")
    for table in ("models", "boards"):
        op.add_column(table, sa.Column("classes", sa.JSON(), nullable=False, server_default='"semantickitti"'))
    op.add_column("datasets", sa.Column("description", sa.Text(), nullable=False, server_default=""))
    op.add_column("boards", sa.Column("adverse", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.add_column("boards", sa.Column("class_map", sa.Text(), nullable=False, server_default=""))
    op.execute("UPDATE boards SET adverse = label_map IN ('semanticstf', 'wads', 'semantickitti-c')")
    for table in ("models", "jobs"):
        op.add_column(table, sa.Column("uid", sa.Text()))
        for row_id in connection.scalars(sa.text(f"SELECT id FROM {table}")).all():
            values = {"uid": uuid.uuid4().hex, "id": row_id}
            connection.execute(sa.text(f"UPDATE {table} SET uid = :uid WHERE id = :id"), values)
        op.create_index(f"ix_{table}_uid", table, ["uid"], unique=True)
    op.create_table(
        "backbones",
        sa.Column("name", sa.Text(), primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("description", "code_digest")),
        *(sa.Column(name, sa.Boolean(), nullable=False) for name in ("has_levels", "broken")),
    )
    _create_parts()
    _create_object_counts()
    _fail_undecodable_runs(connection)
    _record_source_sizes(connection)
    _rename_old_starter(connection)
    _assign_results_to_runs(connection)
    _upgrade_old_results(connection, FileStore(context.config.attributes["settings"].artifacts_url))


def _create_parts() -> None:
    op.create_table(
        "parts",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("start", sa.Integer(), nullable=False),
        sa.Column("stop", sa.Integer(), nullable=False),
        sa.Column("holder", sa.Integer()),
        sa.Column("token", sa.Integer()),
        sa.Column("counts", sa.Text()),
        sa.Column("seconds", sa.Double()),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_parts_job_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("id", name="pk_parts"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_parts_job_id", "parts", ["job_id"])


def _create_object_counts() -> None:
    op.create_table(
        "object_counts",
        sa.Column("job_id", sa.Integer(), sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("effect", sa.Text(), primary_key=True),
        sa.Column("model_id", sa.Integer(), sa.ForeignKey("models.id", ondelete="CASCADE"), nullable=False, index=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("fingerprint", "split", "label_map")),
        *(sa.Column(name, sa.Integer(), nullable=False) for name in ("weather_version", "scans")),
        sa.Column("counts", sa.LargeBinary(), nullable=False),
    )


def _fail_undecodable_runs(connection: sa.Connection) -> None:
    """Fail the runs with a file name that is not UTF-8. Their specs could not be parsed, which blocked the queue."""
    for job_id, text in connection.execute(sa.text("SELECT id, CAST(spec AS TEXT) FROM jobs")).all():
        spec = json.dumps(json.loads(text), ensure_ascii=False)
        if (sanitized_spec := spec.encode(errors="replace").decode()) != spec:
            values = {
                "spec": json.loads(sanitized_spec),
                "state": "failed",
                "error": "A file's name is not in UTF-8. Rename it.",
            }
            connection.execute(sa.update(_JOBS).where(_JOBS.c.id == job_id).values(values))


def _assign_results_to_runs(connection: sa.Connection) -> None:
    """Assign each result to its model's training run, or else to the last run that lists it and so overwrote it."""
    op.drop_index("ix_results_board_id", "results")
    runs = [run for run in connection.execute(sa.select(_JOBS).order_by(_JOBS.c.finished_at)) if run.outcome]
    runs.sort(key=lambda run: run.spec["kind"] == "train")
    run_ids_by_result = {result_id: run.id for run in runs for result_id in run.outcome.get("results", [])}
    for run in runs:
        if run.spec["kind"] == "score":  # it must not list results that a later run overwrote
            result_ids = [result_id for result_id in run.outcome["results"] if run_ids_by_result[result_id] == run.id]
            outcome = run.outcome | {"results": result_ids}
            connection.execute(sa.update(_JOBS).where(_JOBS.c.id == run.id).values(outcome=outcome))
    with op.batch_alter_table("results", table_kwargs={"sqlite_autoincrement": True}) as table:
        table.add_column(sa.Column("damage", sa.JSON()))
        table.add_column(sa.Column("job_id", sa.Integer()))
        table.add_column(sa.Column("current", sa.Boolean(), nullable=False, server_default=sa.true()))
        table.drop_constraint("uq_results_model_id", type_="unique")
        table.create_unique_constraint("uq_results_job_id", ["job_id", "board_id", "condition"])
        table.create_foreign_key("fk_results_job_id", "jobs", ["job_id"], ["id"])
    if run_ids_by_result:
        pairs = [{"id": result_id, "job": job_id} for result_id, job_id in run_ids_by_result.items()]
        connection.execute(sa.text("UPDATE results SET job_id = :job WHERE id = :id"), pairs)
    if run_ids_by_result and connection.dialect.name == "sqlite":  # never reuse a deleted result's id
        op.execute("DELETE FROM sqlite_sequence WHERE name = 'results'")
        max_id = max(run_ids_by_result)
        op.execute(f"INSERT INTO sqlite_sequence SELECT 'results', MAX(IFNULL(MAX(id), 0), {max_id}) FROM results")
    op.create_index("ix_results_model_id", "results", ["model_id"])
    op.create_index("ix_results_board_id", "results", ["board_id", "current", "condition", "model_id", "miou"])


def _record_source_sizes(connection: sa.Connection) -> None:
    """Add `source_scans` to the training specs of 0.2, from the current size of the source split."""
    sizes = {(row.dataset, row.name): row.scans for row in connection.execute(sa.text("SELECT * FROM splits"))}
    for job_id, spec in connection.execute(sa.select(_JOBS.c.id, _JOBS.c.spec)).all():
        if spec["kind"] == "train" and spec.get("source_scans") is None:
            source = spec["source"]
            scans = sizes.get((source["dataset"], source["split"]), 0) if source["path"] else _STREETS_TRAINING_SCANS
            connection.execute(sa.update(_JOBS).where(_JOBS.c.id == job_id).values(spec=spec | {"source_scans": scans}))


def _rename_old_starter(connection: sa.Connection) -> None:
    """Rename the starter of 0.3, which keeps its results and runs, so that the current one can be installed."""
    used_names = set(connection.scalars(sa.text("SELECT name FROM models UNION SELECT name FROM jobs")))
    name = next(
        name for name in ("starter-0.3" + "-old" * repeat_count for repeat_count in count()) if name not in used_names
    )
    rename = sa.text("UPDATE models SET name = :name WHERE name = 'starter' AND runtime = 'built in'")
    if not connection.execute(rename, {"name": name}).rowcount:
        return

    def replace_model_name(fields: dict | None) -> dict | None:
        if fields and fields.get("kind") == "figure":
            return fields | {
                "models": {key: name if model == "starter" else model for key, model in fields["models"].items()}
            }
        return fields | {"model": name} if fields and fields.get("model") == "starter" else fields

    for job in connection.execute(sa.select(_JOBS)).all():
        if (spec := replace_model_name(job.spec)) != job.spec:
            values = {"spec": spec, "name": name if job.name == "starter" else job.name}
            values |= {"outcome": replace_model_name(job.outcome)} if job.outcome else {}
            connection.execute(sa.update(_JOBS).where(_JOBS.c.id == job.id).values(values))


def _upgrade_old_results(connection: sa.Connection, artifacts: FileStore) -> None:
    """Add bootstrap samples and confidence sums to results of 0.1. Each point counts at the centre of its bin."""
    rows = connection.execute(sa.text("SELECT id, arrays FROM results WHERE code_version LIKE '0.1.%'")).all()
    errors = []
    for result_id, key in rows:
        try:
            arrays = dict(decode_npz(artifacts.read(key)))
        except SquallError as error:  # one lost file must not lock the whole home
            errors.append(error)
            continue
        if "confidence_sums" not in arrays:
            points = arrays["calibration"].sum(1)
            arrays["confidence_sums"] = points * (np.arange(len(points)) + 0.5) / len(points)
            data = encode_npz(arrays, compressed=True)
            key = append_checksum(f"results/{uuid.uuid4().hex}", ".npz", data)
            artifacts.write(key, data)
        block_count, deviations = resample_blocks(
            list(map(_get_block_name, arrays["scan_names"].tolist())), [*arrays["scan_counts"]]
        )
        values = {"id": result_id, "key": key, "blocks": block_count}
        for statement in (
            "UPDATE results SET arrays = :key WHERE id = :id",
            "DELETE FROM resamples WHERE result_id = :id",
            "INSERT INTO resamples VALUES (:id, :blocks, :deviations)",
        ):
            connection.execute(sa.text(statement), values | {"deviations": deviations.astype("<f2").tobytes()})
    if errors and len(errors) == len(rows):  # more likely the wrong store
        raise errors[0]


def _get_block_name(name: str) -> str:
    """Return the bootstrap block of the scan `name`, as 0.2 derived it."""
    name = re.sub(r"^\w+/(light|moderate|heavy)/", "08/", name)
    if frame := re.fullmatch(r"(.+/)(\d+)", name):
        return f"{frame[1]}{int(frame[2]) // 20:020d}"
    recording = re.fullmatch(r"(.+_[\d-]+)_\d+", name)
    return recording[1] if recording else name
