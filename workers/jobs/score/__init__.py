"""The `score` job: score prediction files that other code wrote."""

from typing import Literal

from engine.datasets.split import SplitRef
from engine.models.model import ModelKind
from engine.weather.condition import Condition
from workers.job_definition import InputFile, JobDefinition, JobSpec, Requirements, get_dataset_directories
from workers.target_summary import format_targets


class ScoreSpec(JobSpec):
    """Prediction files, their target, and the model name to store the results under."""

    kind: Literal["score"] = "score"
    model: str
    target: SplitRef
    file: InputFile  # a directory or a zip file
    ids: str  # the label numbering of the files
    weather: tuple[Condition, ...] = ()  # simulated conditions, each with a directory of predictions


DEFINITION = JobDefinition(
    spec_type=ScoreSpec,
    runner_path="workers.jobs.score.runner:run_score_job",
    get_requirements=lambda spec: Requirements(
        is_foreground_only=not spec.file.uploaded,
        models=(spec.model,),
        dataset_directories=get_dataset_directories([spec.target]),
        uploaded_input_key=spec.file.artifact_key,
    ),
    format_summary=lambda spec, _: f"{spec.file.name} {format_targets([spec.target], spec.weather)}",
    creates_model=True,
    # Predictions for another target are added to the model of the same name.
    can_share_name=lambda owner: owner.job_kind == "score" or owner.model_kind == ModelKind.PREDICTIONS,
)
