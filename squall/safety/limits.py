"""The simulated weather at which a model stops finding objects, from stored or newly measured object counts."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from db.home import Home
from db.repositories.datasets import get_scan_signatures
from db.repositories.models import get_model
from db.repositories.object_counts import find_object_counts
from engine import weather
from engine.common.errors import SquallError
from engine.networks.compute import Compute
from engine.scoring.limits import DEFAULT_SCAN_COUNT, Limit, LimitQuery, RetentionCurve, find_limit
from engine.scoring.metrics import list_groups
from engine.scoring.objects import list_strength_conditions
from squall.leaderboards.current_target import CurrentTarget, list_simulation_warnings
from workers.jobs.limit import LimitSpec


@dataclass(frozen=True)
class ModelLimit:
    """A model's limit on one target."""

    model: str
    target: str
    target_scans: int  # the scan count of the whole target, of which `limit` may use a sample
    simulated_scans: bool  # whether the target's scans are simulated too
    limit: Limit
    warnings: list[str]


def measure_limit(
    home: Home,
    model_name: str,
    target: str,
    query: LimitQuery,
    compute: Compute,
    run_job: Callable[[LimitSpec], object],
    max_scan_count: int = DEFAULT_SCAN_COUNT,
) -> ModelLimit:
    """Return the model's limit, calling `run_job` to count the objects unless their counts are stored.

    Raise SquallError if `max_scan_count` is under 1, or the target has no class in the query's group.
    """
    if max_scan_count < 1:
        raise SquallError(f"A limit needs at least one scan, and not {max_scan_count}.")
    model = get_model(home, model_name)
    current_target = CurrentTarget.resolve(home, target, [model])
    split = current_target.split
    target_scan_count = len(get_scan_signatures(home, split))
    groups = list_groups(split.classes)
    if query.group not in groups:
        hint = f"Choose from: {', '.join(groups)}." if groups else "Give classes a `group` in its classes file."
        raise SquallError(f"No class of {current_target} is in the group '{query.group}'. {hint}")

    counts_key = current_target.build_object_counts_key(model, min(max_scan_count, target_scan_count))
    # Stored counts do not identify a model file, which may have been edited since.
    counts = None if model.is_runnable and model.code else find_object_counts(home, counts_key, query.effect)
    if not counts:
        model.require_runnable()
        run_job(
            LimitSpec(model=model.name, target=split, effects=(query.effect,), scans=max_scan_count, compute=compute)
        )
        counts = find_object_counts(home, counts_key, query.effect)
    if not counts:
        raise SquallError(f"The files of {current_target} changed just now. Try again.")

    warnings = list_simulation_warnings(model, list_strength_conditions(query.effect))
    if split.dataset_kind.adverse:
        warnings.append(
            f"{current_target} holds bad weather already, so this {query.effect} is added to that and not to clear air."
        )
    limit = find_limit(counts, query)
    return ModelLimit(model.name, str(current_target), target_scan_count, split.simulated, limit, warnings)


def serialize_limit(model_limit: ModelLimit) -> dict[str, Any]:
    """Return what `squall limit --json` prints."""
    limit = model_limit.limit
    query = limit.query
    return {
        "model": model_limit.model,
        "target": model_limit.target,
        "weather": query.effect,
        "simulated": True,
        "unit": weather.WEATHER[query.effect].unit,
        "weather_version": weather.VERSION,
        "group": query.group,
        "range": query.distance_range.option_value,
        "keep": query.keep_fraction,
        **_serialize_crossing("model", limit.model_curve),
        **_serialize_crossing("sensor", limit.sensor_curve),
        "objects": limit.detected_count,
        "distinct_objects": limit.distinct_count,
        "objects_needed": query.min_object_count,
        "labelled_objects": limit.labelled_count,
        "clustered_objects": limit.clustered_count,
        "scans": limit.scan_count,
        "curve": _serialize_curve_points(limit),
        "warnings": model_limit.warnings,
    }


def _serialize_crossing(prefix: str, curve: RetentionCurve) -> dict[str, Any]:
    """Return the strength at which `curve` crosses the threshold, with its 95% interval."""
    return {
        f"{prefix}_limit": curve.limit.strength,
        f"{prefix}_outcome": str(curve.limit.outcome),
        f"{prefix}_interval": [curve.mildest_limit.strength, curve.severest_limit.strength],
    }


def _serialize_curve_points(limit: Limit) -> list[dict[str, float | None]]:
    fractions: dict[str, np.ndarray] = {}
    for prefix, curve in (("model", limit.model_curve), ("sensor", limit.sensor_curve)):
        fractions |= {
            prefix: curve.retained_fraction,
            f"{prefix}_low": curve.lower_bound,
            f"{prefix}_high": curve.upper_bound,
        }
    return [
        {"strength": strength}
        | {name: None if math.isnan(values[index]) else float(values[index]) for name, values in fractions.items()}
        for index, strength in enumerate(limit.strengths.tolist())
    ]
