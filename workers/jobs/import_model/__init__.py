"""The `import` job: register a checkpoint exported by Squall or written by the PointDR or DGUIL code."""

from typing import Literal

from pydantic import Field

from workers.job_definition import InputFile, JobDefinition, JobSpec, Requirements


class ImportSpec(JobSpec):
    """A checkpoint file."""

    kind: Literal["import"] = "import"
    file: InputFile
    voxel_size: float = Field(0.05, ge=0.01, le=2)  # in metres; a PointDR checkpoint does not record it


DEFINITION = JobDefinition(
    spec_type=ImportSpec,
    runner_path="workers.jobs.import_model.runner:run_import_job",
    get_requirements=lambda spec: Requirements(
        is_foreground_only=not spec.file.uploaded, uploaded_input_key=spec.file.artifact_key
    ),
    format_summary=lambda spec, _: f"from {spec.file.name}",
    creates_model=True,
)
