"""Reads and writes models: trained, imported, run from a user's file, or known only by their predictions."""

from collections import Counter
from dataclasses import fields

from sqlalchemy import ColumnElement, insert, select, true, update

from db.home import Home
from db.model_rows import ModelOrigin, prepare_model_row
from db.repositories.leases import Lease
from db.schema import installation, models, object_counts, results
from engine.classes import ClassSet
from engine.common.errors import SquallError, get_choice
from engine.models.header import STARTER
from engine.models.model import RUNNABLE_KINDS, Model, ModelFile, ModelKind
from engine.recipe import DEFAULT_BACKBONE

_NEWEST_FIRST = (models.c.name == STARTER, models.c.id.desc())


def save_model(lease: Lease, name: str, checkpoint: bytes | None, origin: ModelOrigin) -> None:
    """Store the model that the leased job created, and clear that job's resume checkpoint in the same transaction."""
    row = prepare_model_row(lease.artifacts, name, checkpoint, origin)
    artifact_keys = row["checkpoint"], row["probe"]
    with lease.home.artifacts.remove_on_failure(artifact_keys), lease.transaction(checkpoint=None) as connection:
        connection.execute(insert(models).values(job_id=lease.job_id, **row))


def replace_model_code(lease: Lease, model: Model, origin: ModelOrigin) -> None:
    """Replace the file and reference output of `model` with those of `origin`. Its results stay."""
    row = prepare_model_row(lease.artifacts, model.name, None, origin) | {"job_id": lease.job_id}
    with lease.transaction() as connection:
        connection.execute(update(models).filter_by(id=model.id).values(row))
    if model.probe and model.probe != origin.probe:
        lease.home.artifacts.remove(model.probe)


def has_results(home: Home, model: Model) -> bool:
    """Return whether `model` has any result or object counts."""
    with home.transaction() as connection:
        queries = (select(table.c.model_id).filter_by(model_id=model.id).limit(1) for table in (results, object_counts))
        return any(connection.scalar(query) is not None for query in queries)


def _query_models(home: Home, condition: ColumnElement[bool]) -> list[Model]:
    """Return the models that match `condition`, newest first, with the starter last."""
    query = select(*(models.c[field.name] for field in fields(Model))).where(condition).order_by(*_NEWEST_FIRST)
    with home.transaction() as connection:
        return [
            Model(model_id, name, ModelKind(kind), ClassSet.deserialize(classes), code and ModelFile(**code), *rest)
            for model_id, name, kind, classes, code, *rest in connection.execute(query)
        ]


def find_model(home: Home, name: str) -> Model | None:
    """Return the model `name`, or None if there is none."""
    return next(iter(_query_models(home, models.c.name == name)), None)


def get_model(home: Home, name: str) -> Model:
    """Return the model `name`. Raises SquallError, listing the existing names, if there is none."""
    return find_model(home, name) or get_choice("model", name, list_models(home))


def get_model_by_id(home: Home, model_id: int) -> Model:
    """Return the model `model_id`, which must exist."""
    (model,) = _query_models(home, models.c.id == model_id)
    return model


def list_models_by_method(home: Home, method: str) -> list[Model]:
    """Return the models that `method` trained, newest first."""
    return _query_models(home, models.c.method == method)


def list_models(home: Home) -> dict[str, Model]:
    """Return all models by name, newest first, with the starter last."""
    return {model.name: model for model in _query_models(home, true())}


def list_model_names(home: Home, runnable: bool) -> list[str]:
    """Return the names of all models, or only the `runnable` ones, in the order of `list_models` but much faster."""
    query = select(models.c.name).where(models.c.kind.in_(RUNNABLE_KINDS) if runnable else true())
    with home.transaction() as connection:
        return list(connection.scalars(query.order_by(*_NEWEST_FIRST)))


def count_code_versions(home: Home) -> Counter[tuple[str, str]]:
    """Return, by (method, backbone), the number of code versions that have trained a model in this home."""
    query = select(models.c.method, models.c.recipe["backbone"].as_string(), models.c.method_code)
    query = query.where(models.c.kind == ModelKind.TRAINED, models.c.job_id.is_not(None)).distinct()
    with home.transaction() as connection:
        versions = {
            (method, backbone or DEFAULT_BACKBONE, code) for method, backbone, code in connection.execute(query)
        }
    return Counter((method, backbone) for method, backbone, _ in versions)


def get_default_model_name(home: Home) -> str:
    """Return the name of the model that the user set as the default, or the starter's if there is none."""
    with home.transaction() as connection:
        return connection.scalar(select(models.c.name).select_from(installation.join(models))) or STARTER


def save_default_model(home: Home, model: Model) -> None:
    """Make `model` the default model."""
    with home.transaction() as connection:
        connection.execute(update(installation).values(default_model_id=model.id))


def list_model_files(home: Home) -> dict[str, ModelFile]:
    """Return, by model name, the file of each model that runs from a user's file."""
    return {model.name: model.code for model in _query_models(home, models.c.kind == ModelKind.CODE) if model.code}


def read_model_checkpoint(home: Home, model: Model) -> bytes:
    """Return the checkpoint of `model`. Raises SquallError if it has none, or if the artifact is missing or damaged."""
    if not model.require_runnable().checkpoint:
        raise SquallError(f"'{model.name}' is a file of your own code, so Squall has no checkpoint of it.")
    return home.artifacts.read(model.checkpoint)
