"""The `view` job: segment one scan for the viewer."""

from typing import Literal

from pydantic import Field

from db.repositories.jobs import SCANS_QUEUE
from engine.datasets.split import SplitRef
from engine.weather.condition import Condition
from workers.job_definition import JobDefinition, JobSpec, Requirements, get_dataset_directories


class ViewSpec(JobSpec):
    """A model and one scan, of a split or uploaded."""

    kind: Literal["view"] = "view"
    model: str
    split: SplitRef | None = None  # None for an upload
    scan: int | str  # the index or name in `split`, or the upload's artifact key
    weather: Condition | None = None
    classes: str = '"semantickitti"'  # the JSON of the class set that an upload is shown in
    sensor_z: float = 0  # the sensor's height in an upload whose origin is not at the sensor
    shift: tuple[float, float, float] = (0, 0, 0)  # aligns an upload with the model's frame, after any weather
    draws: int = Field(0, ge=0, le=32)  # the number of samples of PUM's noise


def _get_requirements(spec: ViewSpec) -> Requirements:
    if spec.split is None:
        return Requirements(models=(spec.model,), uploaded_input_key=str(spec.scan))
    return Requirements(models=(spec.model,), dataset_directories=get_dataset_directories([spec.split]))


DEFINITION = JobDefinition(
    spec_type=ViewSpec,
    runner_path="workers.jobs.view.runner:run_view_job",
    get_requirements=_get_requirements,
    get_queue=lambda _: SCANS_QUEUE,
)
