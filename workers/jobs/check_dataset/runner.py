"""Validating a registered dataset."""

from db.repositories.dataset_reports import save_dataset_report
from db.repositories.datasets import get_dataset
from db.repositories.leases import Lease
from engine.datasets import open_dataset
from engine.datasets.validation import check_dataset
from workers.execution.progress import Progress
from workers.jobs.check_dataset import CheckSpec
from workers.queue.jobs import Job


def run_check_job(lease: Lease, job: Job, spec: CheckSpec) -> dict[str, int]:
    """Store the dataset's validation report, and return the number of errors in it as `problems`."""
    dataset = get_dataset(lease.home, spec.dataset)
    progress = Progress(lease, "reading", 0)

    def record_scan(scan_count: int) -> None:
        progress.total = scan_count
        progress.advance()

    splits = open_dataset(dataset.kind, dataset.path, dataset.label_map, dataset.description)
    result = check_dataset(dataset.format, splits, spec.whole, record_scan)
    with lease.transaction() as connection:
        save_dataset_report(connection, dataset.name, result.report, result.preview)
    return {"problems": len(result.report.problems)}
