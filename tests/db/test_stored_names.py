"""Names in users' databases, artifacts, checkpoints and exports.

stored_names.toml lists them as released versions wrote them. Adding a name passes; renaming or removing one fails.
Change an existing entry only together with a migration of the stored data.
"""

import json
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from pydantic import TypeAdapter

from db import artifacts, schema
from db.repositories.jobs import RUNS_QUEUE, SCANS_QUEUE, SHARDS_QUEUE, VALIDATION_CURVE, JobState
from db.repositories.leases import Lease
from db.repositories.triages import LabelledSweep, read_sweep_indicators, save_block
from engine.classes import SEMANTIC_KITTI
from engine.common.npz import decode_npz, encode_npz
from engine.datasets.description import DatasetKind
from engine.datasets.label_maps import TRAIN_IDS, TRAIN_IDS_FROM_ONE
from engine.datasets.validation import DatasetReport
from engine.drives.sweep_indicators import SweepIndicators
from engine.methods.loading import load_method
from engine.models.checkpoint import build_network
from engine.models.header import IMPORTED, STARTER, Header
from engine.models.model import ModelKind
from engine.models.reference_output import ReferenceOutput
from engine.scans.scan import Scan
from engine.scoring.confusion import ConfusionAccumulator
from engine.scoring.damage import Damage
from engine.scoring.objects import ObjectCounts
from engine.scoring.prediction_ids import DATASET_IDS, KITTI_IDS
from engine.studies import Study
from engine.training.trainer import build_optimiser
from squall.runs.transfer import Manifest
from tests.support.runs import build_tiny_training
from workers.jobs.registry import SPEC_ADAPTER
from workers.jobs.unreadable import UnreadableSpec
from workers.queue.creation import create_job
from workers.scheduling.capabilities import Capabilities

STORED = tomllib.loads(Path(__file__).with_name("stored_names.toml").read_text())
JSON_MODELS = {
    "checkpoint_header": Header,
    "dataset_description": DatasetKind,
    "dataset_report": DatasetReport,
    "runs_export": Manifest,
    "study_definition": Study,
    "worker_abilities": Capabilities,
}
NPZ_TYPES = {"object_counts": ObjectCounts, "probe": ReferenceOutput, "scan": Scan}


def list_json_names(node, definitions, path=""):
    """Return the dotted path of each field of a JSON schema, and `path=value` for each of its literal values."""
    if "$ref" in node:
        node = definitions[node["$ref"].rpartition("/")[2]]
    if "discriminator" in node:  # a nested job spec, which has its own test
        return {f"{path}.kind={kind}" for kind in node["discriminator"]["mapping"]}
    names = {f"{path}={value}" for value in node.get("enum", [])}
    children = [*node.get("anyOf", []), node.get("items"), node.get("additionalProperties")]
    for child in children:
        if isinstance(child, dict):
            names |= list_json_names(child, definitions, path)
    for field, child in node.get("properties", {}).items():
        field_path = f"{path}.{field}".removeprefix(".")
        names |= {field_path} | list_json_names(child, definitions, field_path)
    return names


def list_model_names(model_type):
    json_schema = TypeAdapter(model_type).json_schema()
    return list_json_names(json_schema, json_schema.get("$defs", {}))


def list_spec_names(kind):
    json_schema = SPEC_ADAPTER.json_schema()
    return list_json_names({"$ref": json_schema["discriminator"]["mapping"][kind]}, json_schema["$defs"])


def list_tensor_names(module):
    """Return the keys of `module.state_dict()`, with `N` in place of each list index."""
    return {re.sub(r"\b\d+\b", "N", key) for key in module.state_dict()}


def build_method(name):
    method_type = load_method(name)
    return method_type(method_type.Options(), build_network(build_tiny_training().recipe))


def list_optimiser_state_keys(name):
    parameters = [torch.nn.Parameter(torch.ones(shape)) for shape in [(2, 2, 2), (2,)]]
    optimiser = build_optimiser(build_tiny_training(optimiser=name).recipe, parameters)
    sum(parameter.sum() for parameter in parameters).backward()
    optimiser.step()
    return {f"{index}.{key}" for index, state in optimiser.state_dict()["state"].items() for key in state}


def build_distinct_arrays(keys):
    return {key: np.full((2, 3), index) for index, key in enumerate(keys)}


def assert_names_exist(stored_names, current_names):
    assert set(stored_names) - set(current_names) == set()


@pytest.mark.parametrize("table", STORED["columns"])
def test_schema_keeps_column_names(table):
    assert_names_exist(STORED["columns"][table], [column.name for column in schema.metadata.tables[table].columns])


@pytest.mark.parametrize("kind", STORED["job_specs"])
def test_job_spec_keeps_json_names(kind):
    assert_names_exist(STORED["job_specs"][kind], list_spec_names(kind))


@pytest.mark.parametrize("name", STORED["json"])
def test_stored_model_keeps_json_names(name):
    assert_names_exist(STORED["json"][name], list_model_names(JSON_MODELS[name]))


@pytest.mark.parametrize("method", STORED["method_options"])
def test_method_keeps_option_names(method):
    assert_names_exist(STORED["method_options"][method], list_model_names(load_method(method).Options))


@pytest.mark.parametrize("method", STORED["method_tensors"])
def test_method_keeps_state_dict_keys(method):
    assert_names_exist(STORED["method_tensors"][method], list_tensor_names(build_method(method)))


@pytest.mark.parametrize("backbone", STORED["backbone_tensors"])
def test_backbone_keeps_state_dict_keys(backbone):
    network = build_network(build_tiny_training(backbone=backbone).recipe)
    assert_names_exist(STORED["backbone_tensors"][backbone], list_tensor_names(network))


@pytest.mark.parametrize("optimiser", STORED["optimiser_state"])
def test_optimiser_keeps_state_keys(optimiser):
    assert_names_exist(STORED["optimiser_state"][optimiser], list_optimiser_state_keys(optimiser))


@pytest.mark.parametrize("name", NPZ_TYPES)
def test_npz_arrays_keep_keys_in_round_trip(name):
    arrays = build_distinct_arrays(STORED["npz"][name])
    rewritten = decode_npz(NPZ_TYPES[name].from_bytes(encode_npz(arrays)).to_bytes())
    np.testing.assert_equal({key: rewritten[key] for key in arrays}, arrays)


def test_confusion_arrays_keep_keys_in_round_trip():
    arrays = build_distinct_arrays(STORED["npz"]["tally"])
    rewritten = decode_npz(ConfusionAccumulator.from_bytes(encode_npz(arrays), SEMANTIC_KITTI).to_bytes())
    np.testing.assert_equal({key: rewritten[key] for key in arrays}, arrays)


def test_damage_keeps_json_keys_in_round_trip():
    values = {key: index for index, key in enumerate(STORED["values"]["damage_keys"])}
    assert Damage.from_dict(values).to_dict().items() >= values.items()


def test_triage_block_keeps_keys_and_value_order(home):
    job = create_job(home, "triage", UnreadableSpec(), claimed=True)
    indicators = SweepIndicators(
        point_count=1, range_p98=2, clutter_fraction=3, uncertainty=4, unstable_fraction=5, disputed_fraction=6
    )
    key = save_block(Lease(home, job.id, job.token), [LabelledSweep(indicators), LabelledSweep("read error")])
    block = decode_npz(home.artifacts.read(key))
    assert_names_exist(STORED["npz"]["triage_block"], block)
    assert json.loads(block["signs"].item()) == [[1, 2, 3, 4, 5, 6], "read error"]
    assert read_sweep_indicators(home, [key]) == [indicators, "read error"]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("artifact_directories", artifacts.ARTIFACT_DIRECTORIES),
        ("curves", [VALIDATION_CURVE]),
        ("job_states", JobState),
        ("model_kinds", ModelKind),
        ("prediction_ids", [KITTI_IDS, DATASET_IDS, TRAIN_IDS, TRAIN_IDS_FROM_ONE]),
        ("presets", [IMPORTED, STARTER]),
        ("queues", [RUNS_QUEUE, SCANS_QUEUE, SHARDS_QUEUE]),
    ],
)
def test_constants_keep_stored_values(name, values):
    assert_names_exist(STORED["values"][name], values)
