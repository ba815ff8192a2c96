"""The `figure` job: compute the arrays of one of a study's figures."""

from typing import Literal

from db.repositories.jobs import SCANS_QUEUE
from engine.datasets.split import SplitRef
from engine.weather.condition import Condition
from workers.job_definition import JobDefinition, JobSpec, Requirements, get_dataset_directories


class FigureSpec(JobSpec):
    """The inputs of the paper's Figure 4 (`weather`) or Figure 5 (`features`)."""

    kind: Literal["figure"] = "figure"
    figure: Literal["weather", "features"]
    models: dict[str, str]  # the model's name by its title in the figure
    target: SplitRef
    weather: tuple[Condition, ...] = ()


DEFINITION = JobDefinition(
    spec_type=FigureSpec,
    runner_path="workers.jobs.figure.runner:run_figure_job",
    get_requirements=lambda spec: Requirements(
        models=tuple(spec.models.values()), dataset_directories=get_dataset_directories([spec.target])
    ),
    get_queue=lambda _: SCANS_QUEUE,
)
