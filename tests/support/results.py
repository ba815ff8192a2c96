"""Synthetic results, stored through the same functions as a job's."""

from dataclasses import replace

import numpy as np
import safetensors.numpy

from db.model_rows import ModelOrigin
from db.repositories.leases import Lease
from db.repositories.models import get_model, list_models, save_model
from db.repositories.result_writer import RunInfo, save_results
from engine.classes import IGNORE, SEMANTIC_KITTI
from engine.models.header import Header
from engine.models.model import ModelKind
from engine.networks.compute import Compute
from engine.ranking.board import Board
from engine.scoring.confusion import ConfusionAccumulator
from engine.scoring.counting import count_scan
from engine.weather import VERSION
from engine.weather.condition import Condition
from engine.weather.suites import CONDITION_SETS
from squall.runs.requests import build_evaluate_spec
from tests.support.runs import build_tiny_spec
from tests.support.scans import make_synthetic_scan
from workers.queue.creation import create_job

BOARD = Board("storm", "val", "f" * 16, "semanticstf", 0, False, 3, SEMANTIC_KITTI, adverse=True)
CLEAR_BOARD = Board("calm", "val", "c" * 16, "semantickitti", 0, False, 20, SEMANTIC_KITTI)
ADVERSE_BOARD = replace(BOARD, dataset="gale", scans=20)
SIMULATED_WEATHER_BOARD = replace(BOARD, weather_version=VERSION)


def store_result(
    home, name, error_counts, conditions=("all",), board=BOARD, trained_weather=(), seed=0, source_scans=4, **overrides
):
    """Store results of model `name`, which is created if it does not exist.

    The model labels `error_counts` of a scan's 1,000 road points as parking. A list gives one count per scan.
    """
    spec = build_tiny_spec(home, **overrides).model_copy(update={"source_scans": source_scans})
    spec = spec.model_copy(update={"training": spec.training.model_copy(update={"seed": seed})})
    model_exists = name in list_models(home)
    job_spec = build_evaluate_spec(home, name, ["toy"], [], Compute()) if model_exists else spec
    job = create_job(home, name, job_spec, claimed=True)
    lease = Lease(home, job.id, job.token)
    scan = make_synthetic_scan()
    accumulator = ConfusionAccumulator()
    for index, error_count in enumerate(np.atleast_1d(error_counts)):
        predictions = scan.labels + (np.arange(len(scan)) < error_count)
        accumulator.add(f"s{index:03d}", count_scan(scan.xyz, scan.labels, predictions, scan.classes))
    if not model_exists:
        header = Header(training=spec.training, step=1)
        origin = ModelOrigin(
            ModelKind.TRAINED,
            tuple(trained_weather),
            str(spec.source),
            "source",
            spec.source.label_map,
            spec.source.simulated,
        )
        save_model(lease, name, safetensors.numpy.save({}, header.as_metadata()), origin)
    result_ids = save_results(
        lease,
        get_model(home, name).id,
        board,
        dict.fromkeys(map(Condition, conditions), accumulator),
        {name: name for name in accumulator.scan_names},
        RunInfo("CPU"),
    )
    lease.finish({"model": name, "results": result_ids})


def store_class_counts(home, name, class_counts, board=BOARD):
    """Store one-scan results of the existing model `name`.

    `class_counts` maps each condition to {class name: (true positives, ground-truth points)}. No point is a false
    positive, so a class's IoU is the ratio of the two.
    """
    job = create_job(home, name, build_evaluate_spec(home, name, ["toy"], [], Compute()), claimed=True)
    lease = Lease(home, job.id, job.token)
    accumulators = {}
    for condition, counts in class_counts.items():
        class_indices = [board.classes.indices[class_name] for class_name in counts]
        labels = np.repeat(class_indices, [total for _, total in counts.values()]).astype(np.uint8)
        is_correct = np.concatenate([np.arange(total) < correct for correct, total in counts.values()])
        predictions = np.where(is_correct, labels, IGNORE).astype(np.uint8)
        accumulator = ConfusionAccumulator()
        accumulators[Condition(condition)] = accumulator
        accumulator.add("scan", count_scan(np.ones((len(labels), 3), np.float32), labels, predictions, board.classes))
    result_ids = save_results(lease, get_model(home, name).id, board, accumulators, {"scan": "scan"}, RunInfo("CPU"))
    lease.finish({"model": name, "results": result_ids})
    return job.id


def store_methods(home, seed_count=3):
    """Store results of three methods. source-only ranks first in clear weather, and dguil in all other weather."""
    scan_errors = np.arange(20) * 20
    simulated_board = replace(CLEAR_BOARD, weather_version=VERSION)
    errors_by_method = {"source-only": (0, 450), "dguil": (30, 150), "pointdr": (60, 300)}
    for method, (clear_errors, adverse_errors) in errors_by_method.items():
        for seed in range(seed_count):
            name = f"{method}-s{seed}"
            store_result(home, name, scan_errors + clear_errors + 3 * seed, board=CLEAR_BOARD, method=method, seed=seed)
            store_result(home, name, scan_errors + adverse_errors + 3 * seed, ("all", "snow"), ADVERSE_BOARD)
            store_result(home, name, scan_errors + adverse_errors + 90, CONDITION_SETS["weather"], simulated_board)
