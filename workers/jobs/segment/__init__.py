"""The `segment` job: label standalone scans or drives, and write one file for each sweep."""

from pathlib import Path
from typing import Literal

from db.repositories.jobs import SCANS_QUEUE
from engine.drives.drive import DriveRef, Sweep
from engine.networks.compute import Compute
from engine.scans.read_options import ReadOptions
from workers.job_definition import JobDefinition, JobSpec, Requirements


class SegmentSpec(JobSpec):
    """A model, the scans to label and the output location."""

    kind: Literal["segment"] = "segment"
    model: str
    drives: tuple[DriveRef, ...]  # a single scan is a drive of one sweep
    folder: str  # the output directory
    suffix: str  # the output format
    file: str | None = None  # the name of the only output file, or None to name each file after its sweep
    reading: ReadOptions = ReadOptions()
    compute: Compute = Compute()

    def get_output_path(self, sweep: Sweep) -> Path:
        """Return the path of the label file of `sweep`."""
        return Path(self.folder, self.file or f"{sweep.stem}.{self.suffix}")


DEFINITION = JobDefinition(
    spec_type=SegmentSpec,
    runner_path="workers.jobs.segment.runner:run_segment_job",
    get_requirements=lambda spec: Requirements(is_foreground_only=True, models=(spec.model,), compute=spec.compute),
    get_queue=lambda _: SCANS_QUEUE,
)
