"""A Segmenter that runs a torch network in this process."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import torch
from torch import Tensor

from engine.common.errors import SquallError
from engine.methods import find_method_files
from engine.methods.dguil import DGUIL, apply_potential_uncertainty, sample_truncated_normal
from engine.methods.loading import get_loaded_training_code
from engine.models.checkpoint import read_checkpoint
from engine.models.network_state import isolate_prediction
from engine.models.segmenter import Prediction, Segmenter
from engine.models.state_check import StateCheck
from engine.models.threaded_inference import parallelize_segmenter
from engine.networks import is_plugin_backbone
from engine.networks.backbone import Backbone, prediction_mode
from engine.networks.compute import Compute
from engine.networks.inputs import Batch, Voxels, build_voxels, stack_voxels, transform_intensity
from engine.networks.runtime import Runtime, get_loader_count, start_runtime
from engine.recipe import Training
from engine.scans.scan import Scan
from engine.sparse.tiles import split_into_tiles
from engine.sparse.voxels import voxelise

MAX_VOXELS = 500_000  # in one forward pass at width 1, which then takes about 2 GB
GPU_BATCH_SIZE = 4  # with one scan in a forward pass, a GPU waits for the host


@dataclass
class _PendingPrediction:
    """A voxelised scan. Calling it runs the network."""

    segmenter: "NetworkSegmenter"
    voxels: Voxels
    voxel_index_by_point: np.ndarray

    def __call__(self) -> Prediction:
        return self.segmenter._predict_in_tiles(self.segmenter._classify, self.voxels, self.voxel_index_by_point)


class NetworkSegmenter(Segmenter):
    """Predicts with `net`, on scans that are preprocessed as they were in `training`."""

    def __init__(self, net: Backbone, training: Training, runtime: Runtime) -> None:
        self.net = net.to(runtime.device)
        self.runtime = runtime
        self.classes = net.classes
        self.recipe = training.recipe
        self.intensity = training.intensity
        self.prefetch_thread_count = max(1, get_loader_count(runtime.device))
        if not net.is_stateless:
            self.state_check = StateCheck()  # for state in globals, which `isolate_prediction` does not restore
        elif net.has_independent_scans and runtime.backend.uses_precomputed_levels:
            self.batch_size = GPU_BATCH_SIZE

    @property
    def runs_on(self) -> str:
        return str(self.runtime)

    @property
    def _max_voxel_count(self) -> int:
        return int(MAX_VOXELS / max(self.recipe.width, 0.4))

    def __call__(self, scan: Scan) -> Prediction:
        return self.start(scan)()

    def start(self, scan: Scan) -> Callable[[], Prediction]:
        voxels, voxel_index_by_point = self.voxelise_scan(scan)
        if self.runtime.backend.uses_precomputed_levels:
            voxels = voxels.with_levels()
        return _PendingPrediction(self, voxels, voxel_index_by_point)

    def merge_pending(self, pending: list[Callable[[], Prediction]]) -> list[Callable[[], Prediction]]:
        scans = [scan for scan in pending if isinstance(scan, _PendingPrediction)]
        row_offsets = np.cumsum([0, *(len(scan.voxels.keys) for scan in scans)])
        if len(scans) < 2 or row_offsets[-1] > self._max_voxel_count:
            return pending

        @cache
        def classify_batch() -> Prediction:
            return self._classify(stack_voxels([scan.voxels for scan in scans]))

        def select_rows(rows: np.ndarray) -> Prediction:
            return _take_rows(classify_batch(), rows)

        return [
            partial(select_rows, scan.voxel_index_by_point + row_offset)
            for scan, row_offset in zip(scans, row_offsets[:-1], strict=True)
        ]

    def configure_for_scan_count(self, scan_count: int) -> Segmenter:
        is_thread_safe = self.net.is_stateless and self.runtime.backend_name == "numba" and not self.net.training
        return parallelize_segmenter(self, scan_count) if is_thread_safe else self

    def voxelise_scan(self, scan: Scan) -> tuple[Voxels, np.ndarray]:
        """Return every voxel of the scan, and the index of each point's voxel."""
        scan = scan.normalize_height()
        is_fixed_grid = self.recipe.grid == "fixed"
        keys, first_point_indices, voxel_index_by_point = voxelise(scan.xyz, self.recipe.voxel_size, is_fixed_grid)
        first_points = transform_intensity(scan, self.intensity).take(first_point_indices)
        return build_voxels(keys, first_points, self.recipe), voxel_index_by_point

    def extract_features(self, scan: Scan, point_indices: np.ndarray) -> np.ndarray:
        """Return the classifier's input for the points at `point_indices`, as (points, channels)."""
        voxels, voxel_index_by_point = self.voxelise_scan(scan)
        with self._open_inference_batch(voxels) as batch:
            return self.net.embed(batch).float().cpu().numpy()[voxel_index_by_point[point_indices]]

    def inspect(self, scan: Scan, draw_count: int = 0) -> Prediction:
        predict = partial(self._classify_with_uncertainty, draw_count=draw_count)
        return self._predict_in_tiles(predict, *self.voxelise_scan(scan))

    def _predict_in_tiles(
        self, predict: Callable[[Voxels], Prediction], voxels: Voxels, voxel_index_by_point: np.ndarray
    ) -> Prediction:
        """Apply `predict` to the voxels, in overlapping tiles if there are too many, and return it for each point."""
        if len(voxels.keys) <= self._max_voxel_count:
            return _take_rows(predict(voxels), voxel_index_by_point)
        tile_predictions = []
        predicted_rows = []
        for rows, interior in split_into_tiles(voxels.keys, self._max_voxel_count, self.net.reach):
            tile_predictions.append(_take_rows(predict(voxels.take(rows)), interior))
            predicted_rows.append(rows[interior])
        concatenated = Prediction._make(
            None if arrays[0] is None else np.concatenate(arrays) for arrays in zip(*tile_predictions, strict=True)
        )
        return _take_rows(concatenated, np.concatenate(predicted_rows).argsort()[voxel_index_by_point])

    def _classify(self, voxels: Voxels) -> Prediction:
        with self._open_inference_batch(voxels) as batch:
            return _select_top_class(self.net(batch).softmax(1))

    def _classify_with_uncertainty(self, voxels: Voxels, draw_count: int) -> Prediction:
        with self._open_inference_batch(voxels) as batch:
            # PUM's noise goes between the encoder and the decoder, so a network without them has no confidence_std.
            levels = self.net.encode(batch) if draw_count and self.net.has_levels() else []
            logits = self.net.classify(self.net.decode(levels, batch)) if levels else self.net(batch)
            probabilities = logits.softmax(1)
            entropy = torch.special.entr(probabilities).sum(1) / math.log(max(len(self.classes), 2))
            uncertainties = {"entropy": entropy}
            if levels:
                torch.manual_seed(0)
                labels = probabilities.argmax(1, keepdim=True)
                confidences = [self._sample_probabilities(levels, batch).gather(1, labels) for _ in range(draw_count)]
                uncertainties["confidence_std"] = torch.cat(confidences, 1).std(1)
        arrays = {name: tensor.cpu().numpy() for name, tensor in uncertainties.items()}
        return _select_top_class(probabilities)._replace(**arrays)

    def _sample_probabilities(self, levels: list[Tensor], batch: Batch) -> Tensor:
        """Decode `levels` under one draw of PUM's noise, on the levels that DGUIL perturbs by default."""
        perturbed_level_numbers = DGUIL.Options.model_fields["levels"].default
        noisy_levels = [
            apply_potential_uncertainty(level, sample_truncated_normal(level), sample_truncated_normal(level))
            if number in perturbed_level_numbers
            else level
            for number, level in enumerate(levels, 1)
        ]
        return self.net.classify(self.net.decode(noisy_levels, batch)).softmax(1)

    @contextmanager
    def _open_inference_batch(self, voxels: Voxels) -> Iterator[Batch]:
        """Yield the batch inside prediction mode and autocast. A stateful network is restored afterwards."""
        isolation = nullcontext() if self.net.is_stateless else isolate_prediction(self.net, self.runtime.device)
        with isolation, prediction_mode(self.net):
            self.runtime.verify_once(self.net, voxels, self.recipe)
            with self.runtime.autocast():
                yield self.runtime.build_batch(voxels, self.recipe)


def load_network(data: bytes, name: str, compute: Compute, log: Callable[[str], None]) -> NetworkSegmenter:
    """Return a segmenter for the checkpoint `data` of model `name`.

    Logs a warning if plug-in code that prediction runs has changed since training. Raises SquallError if the
    checkpoint is damaged, its code is not installed, or `compute` is unavailable.
    """
    checkpoint = read_checkpoint(data, f"The checkpoint of {name}")
    header = checkpoint.header
    net = checkpoint.build_predictor()
    runs_plugin_code = header.needs_method or is_plugin_backbone(header.training.recipe.backbone)
    can_compare_code = runs_plugin_code and header.training.method in find_method_files()
    if can_compare_code and header.lineage and header.lineage.method_code != get_loaded_training_code(header.training):
        log(f"The code of {name}'s method or backbone has changed since it was trained, and may predict differently.")
    return NetworkSegmenter(net.eval(), header.training, start_runtime(compute, False, log))


def _take_rows(prediction: Prediction, rows: np.ndarray) -> Prediction:
    return Prediction._make(None if array is None else array[rows] for array in prediction)


def _select_top_class(probabilities: Tensor) -> Prediction:
    max_probabilities, class_indices = probabilities.max(1)
    # One copy to the host for both, since each copy synchronises with the device.
    confidence, labels = torch.stack([max_probabilities, class_indices.to(max_probabilities.dtype)]).cpu().numpy()
    if not np.isfinite(confidence).all():
        raise SquallError("The network's output is not finite: its training diverged. Try a lower learning_rate.")
    return Prediction(labels.astype(np.uint8), confidence)
