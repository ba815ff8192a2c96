"""The input and output files of the short jobs that display scans: inspections and study figures."""

from db.artifacts import UPLOADS_DIRECTORY
from engine.scans.standalone import StandaloneScan
from squall.home import Home
from squall.models.queries import get_model
from squall.runs.queue import Job, ViewSpec, queue_job


def queue_inspection(home: Home, spec: ViewSpec, uploaded_scan: StandaloneScan | None = None) -> Job:
    """Queue the inspection `spec` and return its job. `uploaded_scan` is stored for the worker to read."""
    if uploaded_scan is not None:
        shift = uploaded_scan.compute_alignment(get_model(home, spec.model).requirements).shift
        scan_key = home.artifacts.add(UPLOADS_DIRECTORY, ".npz", uploaded_scan.scan.to_bytes())
        spec = spec.model_copy(update={"scan": scan_key, "sensor_z": uploaded_scan.sensor_z, "shift": shift})
    return queue_job(home, spec.model, spec)


def read_job_output(home: Home, job: Job) -> bytes:
    """Return the file that a finished inspection or figure job wrote."""
    return home.artifacts.read(job.outcome)


def delete_job_output(home: Home, job: Job) -> None:
    """Delete the file that a finished inspection or figure job wrote."""
    home.artifacts.remove(job.outcome)
