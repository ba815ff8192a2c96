"""Copies the built-in model into a home, so that its results stay valid when a later release ships other weights."""

from sqlalchemy import Engine, insert
from sqlalchemy.exc import IntegrityError

from db.artifacts import ArtifactStore
from db.model_rows import ModelOrigin, prepare_model_row
from db.schema import models
from engine.datasets.built_in_fingerprints import get_built_in_fingerprint
from engine.models.header import STARTER, STARTER_FILE
from engine.models.model import ModelKind

SOURCE_DATASETS = ("streets", "streets-mixed")


def install_starter(engine: Engine, artifacts_url: str) -> None:
    """Store the starter's checkpoint and row. Raises SquallError if the store belongs to another database."""
    fingerprints = sorted(get_built_in_fingerprint(name, "train") for name in SOURCE_DATASETS)
    origin = ModelOrigin(
        ModelKind.TRAINED,
        source=" + ".join(f"{name}:train" for name in SOURCE_DATASETS),
        source_fingerprint="+".join(fingerprints),
        label_map="streets",
        simulated=True,
        runtime="built in",
        method_code="v1",
    )
    store = ArtifactStore(artifacts_url, engine.begin)
    row = prepare_model_row(store, STARTER, STARTER_FILE.read_bytes(), origin)
    try:
        with engine.begin() as connection:
            connection.execute(insert(models).values(row))
    except IntegrityError:  # another process installed it first
        store.remove(row["checkpoint"])
