"""Scoring free shards of another worker's run."""

from db.repositories.leases import Lease
from db.repositories.models import get_model
from workers.execution.progress import Progress
from workers.execution.segmenters import open_segmenter
from workers.execution.shard_scoring import score_free_shards
from workers.execution.targets import open_target
from workers.jobs.steal_shards import StealShardsSpec
from workers.queue.jobs import Job


def run_steal_shards_job(lease: Lease, job: Job, spec: StealShardsSpec) -> int:
    """Return the number of passes made. It is 0 if this worker's copies of the targets differ from the run's."""
    targets = [open_target(lease.home, split) for split in spec.targets]
    pass_count = sum(len(target.frames) for target in targets) * (1 + len(spec.weather))
    with open_segmenter(lease.home, get_model(lease.home, spec.model), spec.compute, lease.log) as segmenter:
        progress = Progress(lease, "evaluating", pass_count)
        score_free_shards(lease, spec.run, segmenter, targets, spec.weather, progress.advance)
    return progress.done
