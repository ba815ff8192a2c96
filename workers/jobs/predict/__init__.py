"""The `predict` job: write a split's predictions as a submission to its benchmark."""

from typing import Literal

from engine.datasets.split import SplitRef
from engine.networks.compute import Compute
from workers.job_definition import JobDefinition, JobSpec, Requirements, get_dataset_directories


class PredictSpec(JobSpec):
    """A model, a split and the path of the submission file."""

    kind: Literal["predict"] = "predict"
    model: str
    target: SplitRef
    output: str
    output_signature: str = ""  # of the file at `output` when the job was submitted; no other file is replaced
    compute: Compute = Compute()


DEFINITION = JobDefinition(
    spec_type=PredictSpec,
    runner_path="workers.jobs.predict.runner:run_predict_job",
    get_requirements=lambda spec: Requirements(
        is_foreground_only=True,
        models=(spec.model,),
        compute=spec.compute,
        dataset_directories=get_dataset_directories([spec.target]),
    ),
    format_summary=lambda spec, _: f"on {spec.target}, to {spec.output}",
)
