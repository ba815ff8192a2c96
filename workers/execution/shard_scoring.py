"""Scoring a run's shards, in its own job or in a job that steals them, and summing their confusion counts."""

import time
from collections import defaultdict
from collections.abc import Callable
from statistics import median

import numpy as np

from db.artifacts import SHARDS_DIRECTORY
from db.repositories.leases import Lease
from db.repositories.shards import Shard, complete_shard, reset_shards
from engine import weather
from engine.common.errors import SquallError
from engine.common.npz import decode_npz, encode_npz
from engine.models.segmenter import Segmenter
from engine.scoring.confusion import ConfusionAccumulator
from engine.scoring.evaluation import evaluate
from engine.weather.condition import Condition
from workers.execution.targets import Accumulators, Target
from workers.scheduling.shards import claim_shard, compute_next_shard_size


def get_target_key(target: Target) -> str:
    """Return the `Shard.target` of `target`. It changes with the scans, the label map and the weather version."""
    return " ".join(map(str, (*target.board.key, weather.VERSION)))


def score_free_shards(
    lease: Lease,
    run_id: int,
    segmenter: Segmenter,
    targets: list[Target],
    conditions: tuple[Condition, ...],
    on_pass: Callable[[], None],
    on_shard: Callable[[], None] = lambda: None,
) -> None:
    """Claim, score and store shards of run `run_id` until none is free. A pass is one scan under one condition."""
    frames_by_target = {get_target_key(target): target.frames for target in targets}
    max_scan_count = 1
    last_pass_at = 0.0

    def record_pass(*_: object) -> None:
        nonlocal last_pass_at
        last_pass_at = time.perf_counter()
        on_pass()

    while shard := claim_shard(lease, run_id, frames_by_target.keys(), max_scan_count):
        started_at = time.perf_counter()
        frames = frames_by_target[shard.target][shard.start : shard.stop]
        pass_count = len(frames) * (1 + len(conditions))
        accumulators = evaluate(segmenter.configure_for_scan_count(pass_count), frames, conditions, record_pass)
        seconds = last_pass_at - started_at  # excludes the state check, which repeats a scan after the last pass
        key = lease.artifacts.add(SHARDS_DIRECTORY, ".npz", _encode_accumulators(accumulators))
        with lease.home.artifacts.remove_on_failure([key]):
            if not complete_shard(lease, run_id, shard._replace(counts=key, seconds=seconds)):
                lease.home.artifacts.remove(key)
        max_scan_count = compute_next_shard_size(lease.home, max_scan_count, len(frames) / seconds)
        on_shard()


def sum_shards(lease: Lease, target: Target, shards: list[Shard]) -> Accumulators:
    """Return the sum of the completed `shards` of `target`.

    Raises SquallError if the artifact of any is missing, after resetting those shards for a retry.
    """
    totals = defaultdict[Condition, ConfusionAccumulator](ConfusionAccumulator)
    lost_shards = []
    for shard in shards:
        try:
            arrays = decode_npz(lease.home.artifacts.read(str(shard.counts)))
        except SquallError:
            lost_shards.append(shard)
            continue
        for index, name in enumerate(arrays["conditions"].tolist()):
            data = arrays[str(index)].tobytes()
            totals[Condition(name)] += ConfusionAccumulator.from_bytes(data, target.board.classes)
    if lost_shards:
        reset_shards(lease, lost_shards)
        raise SquallError("The counts of some scans are missing from the artifact store. Retry scores those again.")
    return dict(totals)


def compute_worker_throughput(shards: list[Shard], passes_per_scan: int) -> float:
    """Return the median passes per second of `shards`, which does not depend on the number of workers."""
    return median(passes_per_scan * (shard.stop - shard.start) / shard.seconds for shard in shards if shard.seconds)


def _encode_accumulators(accumulators: Accumulators) -> bytes:
    # Arrays are named by index, since a condition may contain a slash and an array's name cannot.
    arrays = {
        str(index): np.frombuffer(accumulator.to_bytes(), np.uint8)
        for index, accumulator in enumerate(accumulators.values())
    }
    return encode_npz(arrays | {"conditions": list(map(str, accumulators))})
