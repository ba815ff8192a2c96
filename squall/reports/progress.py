"""Text for a job's status and progress."""

from db.repositories.jobs import JobState
from engine.common.text import format_count
from workers.queue.jobs import Job


def format_duration(seconds: float) -> str:
    """Return a duration in its two largest units, such as "2 h 5 min", "3 min 20 s" or "45 s"."""
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"


def count_check_errors(job: Job) -> int:
    """Return the number of errors that a finished dataset check found, or 0 for any other job."""
    return job.outcome["problems"] if job.spec.kind == "check" and job.state == JobState.DONE else 0


def format_status(job: Job) -> str:
    """Return the job's state, or else "interrupted", or the number of errors that a dataset check found."""
    if error_count := count_check_errors(job):
        return format_count(error_count, "problem")
    return "interrupted" if job.is_interrupted else job.state


def format_progress(job: Job) -> str:
    """Return a running job's stage and remaining time, a finished one's duration, or its error's first line."""
    if job.seconds is not None:
        return f"took {format_duration(job.seconds)}{' over all attempts' if job.earlier_seconds else ''}"
    if job.is_interrupted:
        return f"stopped at {job.stage}: {job.done:,} of {job.total:,}" if job.total else "stopped"
    if job.state != JobState.RUNNING:
        return (job.error or "").partition("\n")[0]
    if not job.total:
        return job.stage or "starting"
    remaining = "" if job.seconds_left is None else f", {format_duration(job.seconds_left)} left"
    return f"{job.stage}: {job.done:,} of {job.total:,}{remaining}"
