"""Triage: running the job that labels a drive, and reading its stored result."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from db.home import Home
from db.repositories.jobs import ACTIVE_STATES, JobState
from db.repositories.models import get_default_model_name, get_model
from db.repositories.triages import LabelledSweep, read_labelled_sweep, read_sweep_indicators
from engine.classes import ClassSet
from engine.common.errors import SquallError, build_validated
from engine.drives.doubt import DoubtScore, compute_doubt_scores
from engine.drives.drive import Drive, DriveRef, open_drive
from engine.networks.compute import Compute
from engine.scans.read_options import ReadOptions
from engine.scans.standalone import StandaloneScan
from workers.jobs.triage import TriageSpec
from workers.jobs.triage.runner import compute_input_signature
from workers.processes.submit import run_foreground_job
from workers.queue.jobs import Job, list_runs


@dataclass(frozen=True)
class TriageResult:
    """A finished triage run and its drive. The run stores the labels, and the points are read from the drive."""

    home: Home
    job: Job
    drive: Drive

    @classmethod
    def open(cls, home: Home, job: Job, spec: TriageSpec) -> TriageResult:
        """Open the drive of `job`. Raise SquallError if it is unreadable, or `home` has restricted access."""
        home.require_full_access()
        return cls(home, job, open_drive(spec.drive, spec.reading))

    @property
    def classes(self) -> ClassSet:
        return ClassSet.deserialize(self.job.outcome["classes"])

    @cached_property
    def doubt_scores(self) -> list[DoubtScore]:
        """One score for each sweep, in the drive's order."""
        return compute_doubt_scores(read_sweep_indicators(self.home, self.job.outcome["blocks"]))

    def rank_sweep_indices(self) -> list[int]:
        """Return the sweep indices, sorted by descending doubt."""
        return sorted(range(len(self.doubt_scores)), key=lambda index: -self.doubt_scores[index].doubt)

    def serialize_ranking(self) -> list[dict[str, Any]]:
        """Return what `squall triage --json` prints: one record for each sweep, sorted by descending doubt."""
        return [self._serialize_sweep(index) for index in self.rank_sweep_indices()]

    def validate_drive_unchanged(self) -> None:
        """Raise SquallError if the drive's files have changed since the run."""
        if self.drive.compute_signature() != self.job.outcome["inputs"][0]:
            raise SquallError(f"The drive has changed since run {self.job.id} labelled it. Triage it again.")

    def read_sweep(self, index: int) -> tuple[StandaloneScan, LabelledSweep]:
        """Return the points and the stored labels of a sweep. Raise SquallError if its point count has changed."""
        self.home.require_full_access()
        labelled_sweep = read_labelled_sweep(self.home, self.job.outcome["blocks"], index)
        sweep = self.drive.sweeps[index]
        standalone_scan = self.drive.read_sweep(sweep)
        if len(labelled_sweep.labels) != len(standalone_scan.scan):
            raise SquallError(f"{sweep.name} has changed since it was labelled. Triage it again.")
        return standalone_scan, labelled_sweep

    def _serialize_sweep(self, index: int) -> dict[str, Any]:
        sweep = self.drive.sweeps[index]
        return {
            "scan": sweep.name,
            **self.doubt_scores[index]._asdict(),
            "sweep": index,
            "time": sweep.time,
            "seconds": self.drive.get_elapsed_seconds(sweep),
        }


def plan_triage(
    home: Home,
    drive_ref: DriveRef,
    model: str | None,
    second_model: str | None,
    read_options: ReadOptions,
    compute: Compute,
) -> tuple[TriageSpec, Job | None]:
    """Return the triage spec, and the active or finished run with the same inputs if there is one.

    A finished run of a model file is never returned, since any file that it reads may have changed.
    Raise SquallError if the drive is unreadable, or a model cannot run.
    """
    drive = open_drive(drive_ref, read_options)
    drive.read_first_scan()  # reports a wrong read option now, instead of after every sweep has failed
    spec = build_validated(
        TriageSpec,
        model=model or get_default_model_name(home),
        drive=drive_ref.model_copy(update={"topic": drive.topic}),
        second=second_model,
        reading=read_options,
        compute=compute,
    )
    if spec.second == spec.model:
        raise SquallError(f"The second model must differ from '{spec.model}'.")
    models = [get_model(home, name).require_runnable() for name in spec.models]
    input_signature = compute_input_signature(drive, models)
    reusable_state = None if any(model.code for model in models) else JobState.DONE
    for job, job_spec in list_triage_runs(home):
        if _get_reuse_key(job_spec) != _get_reuse_key(spec):
            continue
        if job.state in ACTIVE_STATES or (job.state == reusable_state and job.outcome["inputs"] == input_signature):
            return spec, job
    return spec, None


def list_triage_runs(home: Home) -> list[tuple[Job, TriageSpec]]:
    """Return each triage run with its spec, newest first."""
    return [(job, job.spec) for job in list_runs(home) if isinstance(job.spec, TriageSpec)]


def run_triage(
    home: Home,
    drive_ref: DriveRef,
    model: str | None,
    second_model: str | None,
    read_options: ReadOptions,
    compute: Compute,
    on_progress: Callable[[Job], None],
) -> TriageResult:
    """Return the result of a finished run with the same inputs, or else run a new one in the foreground.

    Raise SquallError if the input is invalid or the run fails.
    """
    spec, job = plan_triage(home, drive_ref, model, second_model, read_options, compute)
    if job is None or job.state != JobState.DONE:
        job = run_foreground_job(home, spec.model, spec, on_progress)
    return TriageResult.open(home, job, spec)


def _get_reuse_key(spec: TriageSpec) -> tuple[object, ...]:
    """Return the fields of `spec` that determine the result."""
    return spec.models, spec.drive.path, spec.drive.topic, spec.reading, spec.compute.precision
