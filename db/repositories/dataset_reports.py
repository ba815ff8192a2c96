"""The last validation report and a preview scan of each dataset, stored since the dashboard may lack the files."""

from sqlalchemy import Connection, select

from db.home import Home
from db.schema import dataset_reports
from db.sql import upsert
from engine.datasets.validation import DatasetReport
from engine.scans.scan import Scan


def save_dataset_report(connection: Connection, dataset: str, report: DatasetReport, preview: Scan | None) -> None:
    """Insert or replace the report and the preview scan of `dataset`."""
    values = {"report": report.model_dump(mode="json"), "preview": preview.to_bytes() if preview else None}
    upsert(connection, dataset_reports, ["dataset"], dataset=dataset, **values)


def list_dataset_reports(home: Home) -> dict[str, DatasetReport]:
    """Return the stored reports by dataset name."""
    with home.transaction() as connection:
        rows = connection.execute(select(*dataset_reports.c["dataset", "report"]))
        return {name: DatasetReport(**report) for name, report in rows}


def get_dataset_preview(home: Home, dataset: str) -> Scan | None:
    """Return the preview scan of `dataset`, or None. Raises SquallError if `home` does not allow reading scans."""
    home.require_full_access()
    with home.transaction() as connection:
        data = connection.scalar(select(dataset_reports.c.preview).filter_by(dataset=dataset))
    return Scan.from_bytes(data) if data else None
