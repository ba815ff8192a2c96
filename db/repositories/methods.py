"""Descriptions of methods and backbones. Job processes store them, so that forms need not import torch."""

import json

from sqlalchemy import select

from db import schema
from db.home import Home
from db.sql import upsert
from engine.methods import MethodInfo
from engine.networks import BackboneInfo


def save_method(home: Home, method: MethodInfo) -> None:
    """Insert or replace the description of `method`."""
    with home.transaction() as connection:
        upsert(connection, schema.methods, ["name"], **vars(method) | {"schema": json.dumps(method.schema)})


def list_stored_methods(home: Home) -> dict[str, MethodInfo]:
    """Return the stored descriptions of methods, by name in alphabetical order."""
    with home.transaction() as connection:
        rows = connection.execute(select(schema.methods).order_by("name"))
        return {
            row.name: MethodInfo(row.name, row.description, json.loads(row.schema), row.code_digest) for row in rows
        }


def save_backbone(home: Home, backbone: BackboneInfo) -> None:
    """Insert or replace the description of `backbone`."""
    with home.transaction() as connection:
        upsert(connection, schema.backbones, ["name"], **vars(backbone))


def list_stored_backbones(home: Home) -> dict[str, BackboneInfo]:
    """Return the stored descriptions of backbones, by name."""
    with home.transaction() as connection:
        return {row.name: BackboneInfo(**row._mapping) for row in connection.execute(select(schema.backbones))}
