"""Dividing an evaluation into shards, and letting idle workers steal them.

A target starts as one shard. Each claim splits a range off its front, so shard sizes adapt to the workers' throughput.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from db.home import Home
from db.repositories.jobs import has_job, pop_job_result, write_log
from db.repositories.leases import FIRST_TOKEN, Lease, build_first_attempt_values
from db.repositories.shards import (
    Shard,
    assign_shard,
    count_leased_shards,
    delete_other_targets,
    insert_missing_targets,
    iterate_runs_with_free_shards,
    lock_free_shards,
)
from workers.job_definition import JobSpec
from workers.jobs.registry import get_definition
from workers.queue.creation import NewJob, create_jobs
from workers.queue.jobs import Job, parse_job
from workers.scheduling.capabilities import Device
from workers.scheduling.matching import list_live_workers

MIN_SECONDS_LEFT_TO_STEAL = 10  # a job process takes a few seconds to start
SHARD_SECONDS = 10.0  # the most work that a lost worker costs. Storing a shard takes about 40 ms
_MAX_SHARD_GROWTH = 4  # relative to the previous shard, whose duration may include kernel compilation


class StealCandidate(NamedTuple):
    """Another worker's run that has free shards, and the spec of a job that would score them."""

    run: Job
    spec: JobSpec


def plan_shards(lease: Lease, scan_counts: dict[str, int]) -> None:
    """Create the shards of the lease's job from the scan count of each target key.

    An earlier attempt's shards are retained if their target key is unchanged, and deleted otherwise.
    """
    with lease.transaction() as connection:
        if delete_other_targets(connection, lease.job_id, scan_counts):
            message = "A target's files have changed since the last attempt, so it is scored from the start."
            write_log(connection, [lease.job_id], message)
        insert_missing_targets(connection, lease.job_id, scan_counts)


def claim_shard(lease: Lease, run_id: int, target_keys: Collection[str], max_scan_count: int) -> Shard | None:
    """Claim a shard of up to `max_scan_count` scans of one of `target_keys`, or return None if none is free."""
    with lease.transaction() as connection:
        free_shards = lock_free_shards(connection, run_id, target_keys)
        if not free_shards:
            return None
        if other_worker_count := count_leased_shards(connection, run_id):
            # At most half of an equal division, so that shards shrink towards the end and workers finish together.
            free_scan_count = sum(shard.stop - shard.start for shard in free_shards)
            max_scan_count = min(max_scan_count, free_scan_count // (2 * (other_worker_count + 1)) + 1)
        return assign_shard(connection, lease, run_id, free_shards[0], max_scan_count)


def compute_next_shard_size(home: Home, previous_size: int, scans_per_second: float) -> int:
    """Return the `max_scan_count` for the next claim, from that of the previous claim and its throughput."""
    target_seconds = min(SHARD_SECONDS, home.settings.checkpoint_seconds)
    return max(1, min(_MAX_SHARD_GROWTH * previous_size, int(target_seconds * scans_per_second)))


def iterate_steal_candidates(home: Home, worker_name: str, device: Device) -> Iterator[StealCandidate]:
    """Yield the runs that worker `worker_name` could steal shards from, oldest first.

    Only runs on the same device type qualify, since a CPU would delay the last shard of a GPU's run.
    """
    peer_names = [
        worker.name
        for worker in list_live_workers(home)
        if worker.name != worker_name and worker.capabilities.device.type == device.type
    ]
    if not peer_names:
        return
    for run in map(parse_job, iterate_runs_with_free_shards(home, peer_names, MIN_SECONDS_LEFT_TO_STEAL)):
        if build_steal_spec := get_definition(run.spec).build_steal_spec:
            yield StealCandidate(run, build_steal_spec(run.spec, run.id, run.name))


def start_steal_job(home: Home, candidate: StealCandidate, worker_name: str) -> Lease:
    """Create the job that scores shards of `candidate.run`, claimed by `worker_name`, and return its lease."""
    new_job = NewJob(candidate.run.name, candidate.spec)
    with home.transaction() as connection:
        if has_job(connection, candidate.run.id):
            write_log(connection, [candidate.run.id], f"{worker_name} is helping.")
        (job_id,) = create_jobs(connection, [new_job], build_first_attempt_values(home, worker_name))
    return Lease(home, job_id, FIRST_TOKEN)


def finish_steal_job(lease: Lease, run_id: int, worker_name: str) -> bool:
    """Delete a job of `start_steal_job`, log its error in run `run_id`, and return whether it scored any scan."""
    with lease.home.transaction() as connection:
        pass_count, error = pop_job_result(connection, lease.job_id)
        if error and has_job(connection, run_id):
            write_log(connection, [run_id], f"{worker_name} could not help: {error}")
    return bool(pass_count)
