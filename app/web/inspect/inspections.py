"""Queues inspection jobs for the displayed scan, and caches their results for this browser tab."""

from collections.abc import Collection
from dataclasses import dataclass

import streamlit as st

from app.web.common import wait_for_job
from engine.common.errors import SquallError
from engine.export.inspection import Inspection
from engine.scans.standalone import StandaloneScan
from squall.home import Home
from squall.runs.job_artifacts import delete_job_output, queue_inspection, read_job_output
from squall.runs.queue import ACTIVE_STATES, JobState, ViewSpec, get_jobs


@dataclass
class _CacheEntry:
    job_id: int
    inspection: Inspection | None = None  # None until the job's output has been read


def inspect_scans(
    home: Home, specs: list[ViewSpec], uploaded_scan: StandaloneScan | None
) -> dict[ViewSpec, Inspection]:
    """Return the inspection for each of `specs`, waiting for a worker if it is not cached.

    All other entries are evicted, so that memory does not grow. Raises SquallError if a job fails.
    """
    cache = _get_cache()
    for spec in specs:
        if spec not in cache:
            cache[spec] = _CacheEntry(queue_inspection(home, spec, uploaded_scan).id)
    try:
        return {spec: _wait_for_inspection(home, cache, spec) for spec in specs}
    finally:
        discard_inspections(home, keep=specs)


def discard_inspections(home: Home, keep: Collection[ViewSpec] = ()) -> None:
    """Evict the cached inspections other than `keep`, and delete their unread outputs, which hold an upload's points.

    An entry whose job is still active stays until a later call. Garbage collection deletes any output that is missed.
    """
    cache = _get_cache()
    for spec in [spec for spec in cache if spec not in keep]:
        entry = cache[spec]
        job = None if entry.inspection else get_jobs(home, [entry.job_id]).get(entry.job_id)
        if job and job.state == JobState.DONE:
            delete_job_output(home, job)
        if not (job and job.state in ACTIVE_STATES):
            del cache[spec]


def _get_cache() -> dict[ViewSpec, _CacheEntry]:
    return st.session_state.setdefault("inspections", {})


def _wait_for_inspection(home: Home, cache: dict[ViewSpec, _CacheEntry], spec: ViewSpec) -> Inspection:
    entry = cache[spec]
    if entry.inspection is None:
        try:
            job = wait_for_job(home, entry.job_id, "A worker is segmenting the scan")
            entry.inspection = Inspection.from_bytes(read_job_output(home, job))
        except SquallError:
            del cache[spec]  # so that the next rerun queues a new job
            raise
        delete_job_output(home, job)
    return entry.inspection
