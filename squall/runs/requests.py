"""Validating a user's options and building the specs of training and evaluation runs."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from db.home import Home
from db.repositories.datasets import find_split_by_fingerprint, get_scan_signatures, resolve_split
from db.repositories.jobs import ACTIVE_STATES
from db.repositories.models import get_model, list_model_names, read_model_checkpoint
from engine.common.errors import SquallError
from engine.datasets.leaks import SeenScans, merge_seen_scans, validate_no_leak
from engine.models.header import read_seen_scans
from engine.models.model import Model
from engine.networks.compute import Compute
from engine.ranking.board import Board
from engine.recipe import NETWORK_FIELDS, Recipe, find_incompatible_field
from engine.weather.condition import Condition
from engine.weather.suites import expand_conditions
from squall.datasets.targets import resolve_sources, resolve_targets
from squall.runs.trainings import build_training
from workers.jobs.evaluate import EvaluateSpec
from workers.jobs.train import TrainSpec
from workers.queue.jobs import list_runs

MAX_NAME_LENGTH = 100


class TrainingVariant(NamedTuple):
    """The settings that differ between the trainings of one batch."""

    method: str
    overrides: dict[str, Any]  # fields of the preset or of the method


class CompletionPlan(NamedTuple):
    """The evaluations that would fill in the missing conditions of a board."""

    specs: list[EvaluateSpec]
    pending_models: list[str]  # models whose missing conditions are all queued or running
    unrunnable_models: list[str]  # models that Squall cannot run on these scans


def build_train_spec(
    home: Home,
    method: str,
    source: str | Sequence[str],
    targets: list[str],
    weather: list[str],
    preset: str,
    seed: int,
    overrides: dict[str, Any],
    compute: Compute,
    parent: str | None = None,
) -> TrainSpec:
    """Return the spec of a single training. See `build_train_specs`."""
    variant = TrainingVariant(method, overrides)
    return build_train_specs(home, [variant], source, targets, weather, preset, seed, compute, parent)[0]


def build_train_specs(
    home: Home,
    variants: list[TrainingVariant],
    source: str | Sequence[str],
    targets: list[str],
    weather: list[str],
    preset: str,
    seed: int,
    compute: Compute,
    parent: str | None = None,
) -> list[TrainSpec]:
    """Return one spec for each variant. `parent` names a model to fine-tune.

    Raise SquallError for an invalid setting, or if a target contains scans of the sources or of the parent's training.
    """
    sources = resolve_sources(home, [source] if isinstance(source, str) else source)
    source_signatures = [get_scan_signatures(home, split) for split in sources]
    target_splits = resolve_targets(home, targets, sources[0].classes)
    source_scan_count = sum(map(len, source_signatures))
    seen_scans = SeenScans(np.concatenate(source_signatures, None))
    if parent:
        parent_model = get_model(home, parent)
        parent_seen_scans = read_seen_scans(read_model_checkpoint(home, parent_model), parent)
        seen_scans = merge_seen_scans([seen_scans, parent_seen_scans])
        variants = [
            TrainingVariant(variant.method, _merge_parent_settings(parent_model, variant.overrides))
            for variant in variants
        ]
    for target in target_splits:
        # The job repeats this check, and also compares tail signatures.
        validate_no_leak(seen_scans, str(target), get_scan_signatures(home, target))
    return [
        TrainSpec(
            training=build_training(home, variant.method, variant.overrides, preset, seed, source_scan_count),
            source=sources[0],
            more_sources=sources[1:],
            parent=parent,
            source_scans=source_scan_count,
            targets=target_splits,
            weather=expand_conditions(weather),
            compute=compute,
        )
        for variant in variants
    ]


def _merge_parent_settings(parent: Model, overrides: dict[str, Any]) -> dict[str, Any]:
    """Return `overrides` with the parent's network fields, and with its `intensity` option as the default."""
    recipe = Recipe(**parent.recipe)
    network_settings = recipe.model_dump(mode="json", include=set(NETWORK_FIELDS))
    if field_name := find_incompatible_field(recipe, overrides):
        raise SquallError(
            f"Fine-tuning keeps the network of '{parent.name}', whose {field_name} is {network_settings[field_name]}."
        )
    return {"intensity": parent.options.get("intensity", "keep")} | network_settings | overrides


def validate_name(raw_name: str) -> str:
    """Return the stripped name of a run or model. Raise SquallError if it is empty, too long or not printable."""
    name = raw_name.strip()
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        raise SquallError(f"A name must be one line of 1 to {MAX_NAME_LENGTH} printable characters, and not {name!r}.")
    return name


def validate_run_name(raw_name: str | None) -> str | None:
    """Like `validate_name`, but return None, which selects an automatic name, if `raw_name` is None or blank."""
    return validate_name(raw_name) if raw_name and raw_name.strip() else None


def build_evaluate_spec(
    home: Home, model: str, targets: list[str], weather: list[str], compute: Compute
) -> EvaluateSpec:
    """Return the spec of an evaluation. Raise SquallError if the model cannot run, or a target is invalid."""
    stored_model = get_model(home, model).require_runnable()
    return EvaluateSpec(
        model=stored_model.name,
        targets=resolve_targets(home, targets, stored_model.classes),
        weather=expand_conditions(weather),
        compute=compute,
    )


def plan_completion(home: Home, board: Board, missing_conditions: dict[str, list[Condition]]) -> CompletionPlan:
    """Return the evaluations that score `missing_conditions`, by model name, except those that are already active."""
    target = find_split_by_fingerprint(home, board.fingerprint, board.target)
    split = None if target is None else resolve_split(home, target, "val")
    if split is None or split.label_map_key != board.label_map:
        return CompletionPlan([], [], list(missing_conditions))
    runnable_names = set(list_model_names(home, runnable=True))
    pending_evaluations: set[tuple[str, Condition]] = set()
    for job in list_runs(home, states=ACTIVE_STATES):
        if isinstance(job.spec, EvaluateSpec | TrainSpec) and split in job.spec.targets:
            pending_evaluations |= {(job.name, condition) for condition in job.spec.weather}
    plan = CompletionPlan([], [], [])
    for name, conditions in missing_conditions.items():
        unqueued = tuple(condition for condition in conditions if (name, condition) not in pending_evaluations)
        if not unqueued:
            plan.pending_models.append(name)
        elif name in runnable_names:
            plan.specs.append(EvaluateSpec(model=name, targets=(split,), weather=unqueued))
        else:
            plan.unrunnable_models.append(name)
    return plan
