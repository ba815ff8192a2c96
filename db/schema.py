"""The tables. Times are Unix seconds on the database's clock. A change here needs a migration.

A column with `key=` has that name in Python, and keeps its first argument as its stored name.
"""

import uuid

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
    true,
)

metadata = MetaData(
    naming_convention={
        "ix": "ix_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "pk": "pk_%(table_name)s",
    }
)


def _create_uid_column() -> Column:
    """Return the column that identifies a row in every home that it is exported to."""
    return Column("uid", Text, default=lambda: uuid.uuid4().hex, unique=True, index=True)


def _create_classes_column() -> Column:
    return Column("classes", JSON, nullable=False, server_default='"semantickitti"')


installation = Table(  # exactly one row
    "installation",
    metadata,
    Column("uid", Text, primary_key=True),  # names this database's marker in its artifact store
    Column("default_model_id", ForeignKey("models.id", ondelete="SET NULL")),  # NULL for the starter
)

artifacts = Table(  # every file that this database wrote and has not deleted
    "artifacts",
    metadata,
    Column("key", Text, primary_key=True),
    Column("directory", Text, index=True),  # only a nested one, such as runs/12, which rows reference as a whole
    Column("created_at", Double, nullable=False),
)

datasets = Table(
    "datasets",
    metadata,
    Column("name", Text, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("path", Text, nullable=False),
    Column("label_map", Text, nullable=False),
    Column("description", Text, nullable=False, server_default=""),  # JSON; only for the kind `folder`
)

splits = Table(
    "splits",
    metadata,
    Column("dataset", ForeignKey("datasets.name", ondelete="CASCADE"), primary_key=True),
    Column("name", Text, primary_key=True),
    Column("scans", Integer, nullable=False),
    Column("fingerprint", Text, nullable=False),
    Column("scan_ids", LargeBinary, key="minhash_signatures", nullable=False),  # uint64: (scan, hash)
)

methods = Table(
    "methods",
    metadata,
    Column("name", Text, primary_key=True),
    Column("description", Text, nullable=False),
    Column("schema", Text, nullable=False),
    Column("code_digest", Text, nullable=False),
)

backbones = Table(
    "backbones",
    metadata,
    Column("name", Text, primary_key=True),
    Column("description", Text, nullable=False),
    Column("has_levels", Boolean, nullable=False),
    Column("broken", Boolean, nullable=False),
    Column("code_digest", Text, nullable=False),
)

workers = Table(
    "workers",
    metadata,
    Column("name", Text, primary_key=True),
    Column("queue", Text, nullable=False),
    Column("alive_until", Double, nullable=False),
    Column("abilities", JSON, key="capabilities", nullable=False, server_default="{}"),
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("queue", Text, nullable=False),
    Column("spec", JSON, nullable=False),
    Column("digest", Text, index=True),  # equal for runs that would give the same result
    Column("state", Text, nullable=False, index=True),
    Column("attempts", Integer, nullable=False, default=0),
    Column("token", Integer, nullable=False, default=0),
    Column("lease_until", Double),
    Column("stage", Text, nullable=False, default=""),
    Column("done", Integer, nullable=False, default=0),
    Column("total", Integer, nullable=False, default=0),
    Column("seconds_left", Double),
    Column("checkpoint", Text),  # the artifact that a new attempt resumes from
    Column("outcome", JSON),
    Column("error", Text),
    Column("created_at", Double, nullable=False),
    Column("started_at", Double),  # of the last attempt
    Column("heard_at", Double, key="last_heartbeat_at"),  # of that attempt
    Column("earlier_seconds", Double, nullable=False, server_default="0"),  # of the attempts before it
    Column("finished_at", Double),
    Column("worker", Text),
    Column("attempts_since_checkpoint", Integer, nullable=False, server_default="0"),
    _create_uid_column(),
    sqlite_autoincrement=True,
)

parts = Table(  # the shards of running evaluations
    "parts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("job_id", ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("target", Text, nullable=False),
    Column("start", Integer, nullable=False),
    Column("stop", Integer, nullable=False),
    Column("holder", Integer, key="owner_id"),  # the job that leased it; `token` is that attempt's
    Column("token", Integer),
    Column("counts", Text),  # the artifact with its confusion counts, once it is done
    Column("seconds", Double),
    sqlite_autoincrement=True,
)

log_lines = Table(
    "log_lines",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("job_id", ForeignKey("jobs.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("at", Double, nullable=False),
    Column("text", Text, nullable=False),
)

curve_points = Table(
    "curve_points",
    metadata,
    Column("job_id", ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("curve", Text, primary_key=True),
    Column("step", Integer, primary_key=True),
    Column("value", Double, nullable=False),
)

models = Table(
    "models",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False, unique=True),
    Column("job_id", ForeignKey("jobs.id", ondelete="SET NULL")),
    Column("checkpoint", Text, nullable=False),
    Column("method", Text, nullable=False),
    Column("options", JSON, nullable=False),
    Column("preset", Text, nullable=False),
    Column("recipe", JSON, nullable=False),
    Column("seed", Integer, nullable=False),
    Column("source", Text, nullable=False),
    Column("source_fingerprint", Text, nullable=False),
    Column("label_map", Text, nullable=False),
    Column("trained_weather", JSON, nullable=False),
    Column("simulated", Boolean, nullable=False),
    Column("runtime", Text, nullable=False),
    Column("code_version", Text, nullable=False),
    Column("parameters", Integer),
    Column("training_seconds", Double),
    Column("kind", Text, nullable=False, server_default="trained"),
    Column("method_code", Text, nullable=False, server_default=""),
    Column("code", JSON),  # a ModelFile: its path and its interpreter
    Column("probe", Text),  # the artifact with its ReferenceOutput
    _create_classes_column(),
    _create_uid_column(),
    sqlite_autoincrement=True,
)

studies = Table(
    "studies",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("name", Text, nullable=False),
    Column("definition", JSON, nullable=False),
    Column("job_ids", JSON, nullable=False),  # for each variant, a list with one for each seed
    sqlite_autoincrement=True,
)

boards = Table(
    "boards",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("dataset", Text, nullable=False),
    Column("split", Text, nullable=False),
    Column("fingerprint", Text, nullable=False),
    Column("label_map", Text, nullable=False),
    Column("weather_version", Integer, nullable=False),  # 0 where no weather is simulated
    Column("simulated", Boolean, nullable=False),
    Column("scans", Integer, nullable=False),
    Column("version", Integer, nullable=False, server_default="0"),  # increases with every change to its results
    Column("adverse", Boolean, nullable=False, server_default=false()),
    Column("class_map", Text, nullable=False, server_default=""),  # its name; its key is part of label_map
    _create_classes_column(),
    UniqueConstraint("fingerprint", "split", "label_map", "weather_version"),
)

results = Table(
    "results",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("model_id", ForeignKey("models.id", ondelete="CASCADE"), nullable=False),
    Column("board_id", ForeignKey("boards.id"), nullable=False),
    Column("condition", Text, nullable=False),
    Column("scans", Integer, nullable=False),
    Column("arrays", Text, nullable=False),  # the artifact with its ConfusionAccumulator
    Column("runtime", Text, nullable=False),
    Column("code_version", Text, nullable=False),
    Column("miou", Double),  # derived from its class counts, so that a board is read from one index
    Column("scans_a_second", Double, key="scans_per_second"),
    Column("predictions", Text),
    Column("damage", JSON),  # a Damage, derived from `arrays`
    Column("job_id", ForeignKey("jobs.id")),  # the run that made it; unknown for a few from before 0.4
    Column("current", Boolean, nullable=False, server_default=true()),  # false once a later run replaced it
    UniqueConstraint("job_id", "board_id", "condition"),
    Index("ix_results_model_id", "model_id"),
    Index("ix_results_board_id", "board_id", "current", "condition", "model_id", "miou"),
    sqlite_autoincrement=True,
)

class_counts = Table(
    "class_counts",
    metadata,
    Column("result_id", ForeignKey("results.id", ondelete="CASCADE"), primary_key=True),
    Column("class_id", Integer, primary_key=True),
    Column("tp", BigInteger, nullable=False),
    Column("fp", BigInteger, nullable=False),
    Column("fn", BigInteger, nullable=False),
)

resamples = Table(
    "resamples",
    metadata,
    Column("result_id", ForeignKey("results.id", ondelete="CASCADE"), primary_key=True),
    Column("blocks", Integer, nullable=False),
    Column("deviations", LargeBinary, nullable=False),  # float16
)

object_counts = Table(
    "object_counts",
    metadata,
    Column("job_id", ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    Column("effect", Text, primary_key=True),
    Column("model_id", ForeignKey("models.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("fingerprint", Text, nullable=False),
    Column("split", Text, nullable=False),
    Column("label_map", Text, nullable=False),
    Column("weather_version", Integer, nullable=False),
    Column("scans", Integer, nullable=False),
    Column("counts", LargeBinary, nullable=False),
)

dataset_reports = Table(
    "dataset_reports",
    metadata,
    Column("dataset", Text, primary_key=True),  # no foreign key, since a built-in dataset has no row
    Column("report", JSON, nullable=False),
    Column("preview", LargeBinary),
)
