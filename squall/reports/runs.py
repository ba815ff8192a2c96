"""The one-line summary of a run, for its card and for the terminal."""

from engine.methods import MethodInfo
from workers.job_definition import JobSpec
from workers.jobs.registry import get_definition


def format_job_summary(spec: JobSpec, methods: dict[str, MethodInfo]) -> str:
    """Return what a job with `spec` does. Method options that equal their defaults in `methods` are omitted."""
    return get_definition(spec).format_summary(spec, methods)
