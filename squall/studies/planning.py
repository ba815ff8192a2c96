"""Planning, starting and cancelling the runs of a study."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from db.home import Home
from db.repositories.datasets import resolve_split
from db.repositories.jobs import JobState, get_run_ids_by_digest
from db.repositories.split_identities import get_current_fingerprint
from db.repositories.studies import StudyRecord, list_studies, save_study
from engine.common.errors import SquallError, get_choice
from engine.methods import find_method_files
from engine.networks.compute import Compute
from engine.studies import Study, Variant, load_built_in_studies, parse_study
from squall.runs.estimates import estimate_duration
from squall.runs.requests import TrainingVariant, build_train_specs
from squall.runs.trainings import get_current_training_code
from squall.studies.jobs import get_study_spec, list_study_jobs
from workers.jobs.figure import FigureSpec
from workers.jobs.train import TrainSpec
from workers.jobs.train.digest import compute_run_digest
from workers.processes.discovery import get_available_methods
from workers.processes.job_process import JobProcess
from workers.processes.submit import cancel_on_interrupt, notify_workers, run_until_done
from workers.queue.creation import NewJob, create_jobs
from workers.queue.jobs import Job, cancel_jobs, get_job
from workers.queue.reused_runs import update_queued_splits

MAX_SEEDS = 20
MAX_FIGURE_MODELS = 6


@dataclass(frozen=True)
class StudyOptions:
    """The settings that all runs of a study share."""

    source: str | list[str]
    targets: list[str]
    weather: list[str]
    preset: str
    seed_count: int
    overrides: dict[str, Any]  # take precedence over the study's settings, but not over a variant's
    compute: Compute


@dataclass(frozen=True)
class StudyPlan:
    """The runs that a study needs, each identified by its run digest, and which of them exist already."""

    name: str
    study: Study
    digests: list[list[str]]  # by variant, then by seed
    specs: dict[str, TrainSpec]  # by digest
    reused_job_ids: dict[str, int]  # by digest
    estimated_seconds: float  # of the new runs
    is_estimate_from_history: bool  # whether `estimated_seconds` comes from the timing of earlier runs

    @property
    def new_specs(self) -> dict[str, TrainSpec]:
        """The specs that have no run to reuse, by digest."""
        return {digest: spec for digest, spec in self.specs.items() if digest not in self.reused_job_ids}


def find_study(name_or_path: str) -> tuple[str, Study]:
    """Return the name and definition of a built-in study, of a study with one method, or of a TOML file.

    Raise SquallError if `name_or_path` is none of these, or the file is invalid.
    """
    built_in_studies = load_built_in_studies()
    if name_or_path in built_in_studies:
        return name_or_path, built_in_studies[name_or_path]
    if name_or_path in find_method_files():
        return name_or_path, Study(variants=(Variant(method=name_or_path),))
    path = Path(name_or_path)
    if not path.is_file():
        raise SquallError(
            f"There is no study '{name_or_path}'. Give a TOML file, a method, or one of: {', '.join(built_in_studies)}."
        )
    return path.stem, parse_study(path.read_bytes(), name_or_path)


def plan_study(home: Home, name: str, study: Study, options: StudyOptions, again: bool) -> StudyPlan:
    """Return the plan, without creating a run. With `again`, no earlier run is reused.

    Raise SquallError if an option or a variant is invalid.
    """
    if not 1 <= options.seed_count <= MAX_SEEDS:
        raise SquallError(f"A study must have from 1 to {MAX_SEEDS} seeds, and not {options.seed_count}.")
    variants = [
        TrainingVariant(variant.method, study.set | options.overrides | variant.set) for variant in study.variants
    ]
    variant_specs = build_train_specs(
        home, variants, options.source, options.targets, options.weather, options.preset, 0, options.compute
    )
    methods = get_available_methods(home)
    splits = (*variant_specs[0].sources, *variant_specs[0].targets)
    fingerprints = {split: get_current_fingerprint(home, split) for split in splits}
    digests = []
    specs: dict[str, TrainSpec] = {}
    for variant_spec in variant_specs:
        code = get_current_training_code(home, variant_spec.training, methods)
        seed_specs = [_replace_seed(variant_spec, seed) for seed in range(options.seed_count)]
        specs_by_digest = {compute_run_digest(spec, fingerprints, code): spec for spec in seed_specs}
        digests.append(list(specs_by_digest))
        specs |= specs_by_digest
    existing_job_ids = {} if again else get_run_ids_by_digest(home)
    reused_job_ids = {digest: existing_job_ids[digest] for digest in specs if digest in existing_job_ids}
    new_trainings = [spec.training for digest, spec in specs.items() if digest not in reused_job_ids]
    estimated_seconds, is_estimate_from_history = estimate_duration(home, new_trainings)
    return StudyPlan(name, study, digests, specs, reused_job_ids, estimated_seconds, is_estimate_from_history)


def queue_study(home: Home, plan: StudyPlan) -> StudyRecord:
    """Store the study, queue its new runs for the workers, and return its record."""
    record, new_job_ids = _create_study(home, plan)
    if new_job_ids:  # one notification is enough: a worker claims the next run when it finishes one
        notify_workers(home, get_job(home, new_job_ids[0]))
    return record


def run_study_in_foreground(home: Home, plan: StudyPlan, on_progress: Callable[[Job], None]) -> StudyRecord:
    """Store the study, and return its record once every run has ended. An interrupt cancels the new runs."""
    with JobProcess(home) as process:
        record, new_job_ids = _create_study(home, plan)
        with cancel_on_interrupt(home, new_job_ids, process):
            for job_id in sorted(chain(*record.job_ids)):
                run_until_done(home, process, job_id, on_progress)
    return record


def cancel_study(home: Home, study_id: int) -> int:
    """Cancel the study's queued and running runs, and return their count. Raise SquallError for an unknown id."""
    records = {str(record.id): record for record in list_studies(home)}
    return cancel_jobs(home, chain(*get_choice("study numbered", str(study_id), records).job_ids))


def get_finished_models(home: Home, record: StudyRecord) -> dict[str, str]:
    """Return the name of the first finished model of each variant that has one, by variant name."""
    model_names = {}
    for variant, jobs in zip(record.study.variants, list_study_jobs(home, record), strict=True):
        finished_job = next((job for job in jobs if job.state == JobState.DONE), None)
        if finished_job:
            model_names[variant.name] = finished_job.name
    return model_names


def build_figure_spec(home: Home, record: StudyRecord, figure: str, target: str, variants: list[str]) -> FigureSpec:
    """Return the spec of the job that computes `figure` for the first MAX_FIGURE_MODELS of `variants`."""
    study_spec = get_study_spec(home, record)
    finished_models = get_finished_models(home, record)
    return FigureSpec.model_validate(
        {
            "figure": figure,
            "models": {variant: finished_models[variant] for variant in variants[:MAX_FIGURE_MODELS]},
            "target": resolve_split(home, target, "val"),  # the dataset may have moved since the study ran
            "weather": study_spec.weather,
        }
    )


def _replace_seed(spec: TrainSpec, seed: int) -> TrainSpec:
    return spec.model_copy(update={"training": spec.training.model_copy(update={"seed": seed})})


def _create_study(home: Home, plan: StudyPlan) -> tuple[StudyRecord, list[int]]:
    """Store the study and its new runs in one transaction. Return its record and the ids of the new runs."""
    # Sorted by seed, so that every row of the table gets a first result early.
    new_specs = dict(sorted(plan.new_specs.items(), key=lambda item: item[1].training.seed))
    reused_specs = {job_id: plan.specs[digest] for digest, job_id in plan.reused_job_ids.items()}
    with home.transaction() as connection:
        new_job_ids = create_jobs(connection, [NewJob(None, spec, digest) for digest, spec in new_specs.items()])
        update_queued_splits(connection, reused_specs)
        job_ids_by_digest = plan.reused_job_ids | dict(zip(new_specs, new_job_ids, strict=True))
        job_ids = [[job_ids_by_digest[digest] for digest in variant_digests] for variant_digests in plan.digests]
        return save_study(connection, plan.name, plan.study, job_ids), new_job_ids
