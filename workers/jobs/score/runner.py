"""Scoring prediction files that other code wrote."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from db.model_rows import ModelOrigin
from db.repositories.leases import Lease
from db.repositories.models import find_model, get_model, save_model
from db.repositories.predictions import PredictionWriter, compress_labels, get_prediction_directories
from db.repositories.result_writer import RunInfo
from engine.common.forked import map_in_forks
from engine.models.model import ModelKind
from engine.scoring.confusion import ConfusionAccumulator, PointCounts
from engine.scoring.counting import count_scan, count_weathered
from engine.scoring.prediction_ids import get_label_map, read_labels
from engine.weather import apply_weather
from engine.weather.condition import ALL, Condition
from workers.execution.progress import Progress
from workers.execution.targets import open_target
from workers.jobs.score import ScoreSpec
from workers.jobs.score.prediction_files import match_prediction_files, validate_prediction_files
from workers.queue.jobs import Job


class _ScanResult(NamedTuple):
    counts: PointCounts
    compressed_labels: bytes


def run_score_job(lease: Lease, job: Job, spec: ScoreSpec) -> dict[str, Any]:
    """Store the results and the predictions, and return the model's name, the result ids and any warnings."""
    home = lease.home
    target = open_target(home, spec.target)
    frames = target.frames
    files_by_condition = match_prediction_files(home, spec, frames)
    validate_prediction_files(files_by_condition[ALL], frames, spec)
    label_map = get_label_map(spec.ids, spec.target)

    def score_frame(index: int) -> dict[Condition, _ScanResult]:
        def read_predicted_labels(condition: Condition, point_count: int) -> np.ndarray:
            return read_labels(files_by_condition[condition][index], label_map, point_count)

        frame = frames[index]
        rows, truth = frame.read_ground_truth()
        clear_labels = read_predicted_labels(ALL, len(truth))
        false_return_mask = frame.read_false_return_mask()
        counts = count_scan(rows, truth, clear_labels, target.board.classes, false_return_mask=false_return_mask)
        results = {ALL: _ScanResult(counts, compress_labels(clear_labels))}
        if spec.weather:
            scan = frame.read()
            for condition in spec.weather:
                weathered = apply_weather(scan, condition)
                labels = read_predicted_labels(condition, len(weathered.scan))
                counts = count_weathered(scan, clear_labels, weathered, labels, None, false_return_mask)
                results[condition] = _ScanResult(counts, compress_labels(labels))
        return results

    progress = Progress(lease, "scoring", len(frames))
    accumulators = defaultdict[Condition, ConfusionAccumulator](ConfusionAccumulator)
    writers = {condition: PredictionWriter(lease.artifacts, len(frames)) for condition in files_by_condition}
    with home.artifacts.remove_on_failure(writer.directory for writer in writers.values()):
        for frame, results in zip(frames, map_in_forks(score_frame, len(frames)), strict=True):
            for condition, result in results.items():
                writers[condition].add(result.compressed_labels)
                for scored_condition in [condition] if condition.simulated else frame.conditions:
                    accumulators[scored_condition].add(frame.name, result.counts)
            progress.advance()
        warnings = target.validate_and_log_scores(lease, accumulators, label_map.classes)
        if not find_model(home, spec.model):
            save_model(lease, spec.model, None, ModelOrigin(ModelKind.PREDICTIONS, classes=label_map.classes))
        info = RunInfo("", prediction_directories=get_prediction_directories(writers, accumulators))
        result_ids = target.save_results(lease, get_model(home, spec.model).id, accumulators, info)
    return {"model": spec.model, "results": result_ids, "warnings": warnings}
