"""Deletes a run together with its results, its files and the model that it created."""

from dataclasses import dataclass
from itertools import chain

from db.garbage import collect_garbage
from db.home import Home
from db.repositories.jobs import ACTIVE_STATES, RUNS_QUEUE, JobState, get_progress_directory
from db.repositories.models import find_model, get_default_model_name
from db.repositories.results import get_model_result_ids, get_run_result_ids
from db.repositories.run_deletion import delete_run_rows
from db.repositories.studies import list_studies
from engine.common.errors import SquallError
from engine.models.header import STARTER
from engine.models.model import Model
from workers.jobs.registry import get_requirements
from workers.queue.jobs import Job, find_job_using_model, get_job


@dataclass(frozen=True)
class DeletionPlan:
    """What deleting `job` would remove. `str()` returns it as a confirmation prompt."""

    job: Job
    model: Model | None  # None if no model is deleted
    result_ids: list[int]
    study_ids: list[int]
    resets_default_model: bool

    def __str__(self) -> str:
        items = [f"run {self.job.id} and its log"]
        if self.model:
            items.append(f"the model {self.model.name}")
        if self.result_ids:
            items.append(f"its results ({len(self.result_ids):,})")
        if self.study_ids:
            items.append("its scores in the table of each study that includes it")
        default_note = f" The default model becomes {STARTER} again." if self.resets_default_model else ""
        return f"This deletes {'; '.join(items)}.{default_note} It cannot be undone."


def plan_deletion(home: Home, job_id: int) -> DeletionPlan:
    """Return what deleting run `job_id` would remove, without changing anything.

    A model is deleted, with all its results, along with the run that created it. A model that Squall cannot run is
    instead deleted with its last results. Raises SquallError if the run has not ended, or if an active job uses a
    model that would be deleted.
    """
    job = get_job(home, job_id)
    if job.state in ACTIVE_STATES or job.queue != RUNS_QUEUE:
        raise SquallError(f"Run {job_id} is {job.state}. Only a run that has ended can be deleted; cancel it first.")
    model = find_model(home, job.name) if job.spec.kind != "check" else None  # a check is named after a dataset
    model_result_ids = get_model_result_ids(home, model.id) if model else set()
    run_result_ids = get_run_result_ids(home, job_id)
    study_ids = [record.id for record in list_studies(home) if job_id in chain(*record.job_ids)]
    if model is None:
        deletes_model = False
    elif model.is_runnable or not model_result_ids:
        deletes_model = model.job_id == job_id
    else:
        deletes_model = run_result_ids == model_result_ids
    if not deletes_model:
        return DeletionPlan(job, None, sorted(run_result_ids), study_ids, resets_default_model=False)
    with home.transaction() as connection:
        if dependent_job := find_job_using_model(connection, job.name):
            raise _build_model_in_use_error(job.name, dependent_job)
    resets_default_model = job.name == get_default_model_name(home)
    return DeletionPlan(job, model, sorted(model_result_ids), study_ids, resets_default_model)


def delete_run(home: Home, job_id: int) -> None:
    """Delete what `plan_deletion` lists. Results that the run had replaced become current again.

    Rows are deleted before files, so that no row references a missing file. Raises SquallError as `plan_deletion`
    does, or if the artifact store cannot be written.
    """
    plan = plan_deletion(home, job_id)
    job = plan.job
    home.artifacts.check_writable()  # fail before anything is deleted
    with home.transaction() as connection:
        artifact_keys = delete_run_rows(connection, job_id, plan.model, plan.study_ids)
        # A job may have been queued since the plan. The error rolls the deletion back.
        if plan.model and (dependent_job := find_job_using_model(connection, plan.model.name)):
            raise _build_model_in_use_error(plan.model.name, dependent_job)
    is_done = job.state == JobState.DONE
    # A finished run has no input left, and the key in an imported run's spec belongs to another home.
    input_key = None if is_done else get_requirements(job.spec).uploaded_input_key
    for key in filter(None, (*artifact_keys, input_key, get_progress_directory(job_id))):
        home.artifacts.remove(key)
    if not is_done or job.attempts > 1:  # an interrupted attempt may have left files
        collect_garbage(home)


def _build_model_in_use_error(model_name: str, job: Job) -> SquallError:
    return SquallError(
        f"Run {job.id} ({job.spec.kind}, {job.state}) is using the model {model_name}. "
        f"Wait for it, or cancel it first with `squall runs cancel {job.id}`."
    )
