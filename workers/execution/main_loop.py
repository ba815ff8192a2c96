"""The job process: it runs the job of each lease that arrives on standard input as "JOB_ID TOKEN".

Its optional argument is a worker's queue, or the kind of the job that a foreground command is about to send.
"""

import errno
import sys
import traceback
from contextlib import suppress
from functools import cache
from pkgutil import resolve_name
from queue import SimpleQueue
from typing import Any

from sqlalchemy.exc import DBAPIError

from db.home import Home
from db.repositories.jobs import RUNS_QUEUE, SCANS_QUEUE
from db.repositories.leases import Lease, LeaseLostError
from db.repositories.models import find_model
from engine.common.errors import SquallError
from engine.common.startup import suspend_gc_for_imports
from workers.errors import format_expected_error, is_disk_full_error
from workers.job_definition import JobSpec
from workers.jobs.registry import DEFINITIONS_BY_KIND, get_definition, get_requirements
from workers.processes.children import watch_parent
from workers.queue.jobs import get_job
from workers.scheduling.attempts import fail_job


def strip_device_index(spec: JobSpec) -> JobSpec:
    """Return `spec` with "cuda" in place of "cuda:N", since a worker's job process sees only that worker's GPU."""
    compute = get_requirements(spec).compute
    if compute is None:
        return spec
    return spec.model_copy(update={"compute": compute.model_copy(update={"device": compute.device.partition(":")[0]})})


def execute_job(lease: Lease, in_worker: bool) -> None:
    """Run the lease's job, and store its outcome or its error.

    Raises LeaseLostError, or DBAPIError if the connection is lost. Neither is the job's fault, so neither fails it.
    """
    home = lease.home
    job = get_job(home, lease.job_id)
    requirements = get_requirements(job.spec)
    try:
        home.artifacts.verify_ownership()  # before the work, and not when hours of training are to be saved
        models = (find_model(home, name) for name in requirements.models)
        if any(model and model.checkpoint for model in models):
            _import_lazily("engine.models.network")
        runner = _import_lazily(get_definition(job.spec).runner_path)
        lease.finish(runner(lease, job, strip_device_index(job.spec) if in_worker else job.spec))
    except Exception as error:
        if isinstance(error, LeaseLostError) or (isinstance(error, DBAPIError) and error.connection_invalidated):
            raise
        if not (isinstance(error, SquallError) or is_disk_full_error(error)):
            lease.log(traceback.format_exc())
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        fail_job(lease, format_expected_error(error) or f"{cause} (`squall runs show {job.id}` has the traceback)")
    else:
        if requirements.uploaded_input_key:
            home.artifacts.remove(requirements.uploaded_input_key)


def main() -> None:
    """Run jobs until the parent closes standard input."""
    input_lines: SimpleQueue[str] = SimpleQueue()
    watch_parent(input_lines.put)
    home = Home()
    queue_or_kind = "".join(sys.argv[1:])
    with home.retry_connections():
        _preload(home, queue_or_kind)
        while True:
            job_id, token = map(int, input_lines.get().split())
            try:
                with suppress(LeaseLostError):
                    execute_job(Lease(home, job_id, token), in_worker=queue_or_kind in (RUNS_QUEUE, SCANS_QUEUE))
            except DBAPIError as error:
                if not is_disk_full_error(error):
                    raise
                sys.exit(errno.ENOSPC)  # the database cannot store the failure, so the parent reports it


def _preload(home: Home, queue_or_kind: str) -> None:
    with suppress(Exception), suspend_gc_for_imports():  # a job that gets the same error reports it
        if queue_or_kind == SCANS_QUEUE:
            _import_lazily("workers.jobs.view.runner:warm_up")(home)
        elif queue_or_kind in DEFINITIONS_BY_KIND:
            _import_lazily(DEFINITIONS_BY_KIND[queue_or_kind].runner_path)


@cache
def _import_lazily(path: str) -> Any:
    """Return the object at "MODULE" or "MODULE:NAME". Imports are deferred since some jobs do not need torch."""
    with suspend_gc_for_imports():
        return resolve_name(path)
