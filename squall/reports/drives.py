"""Text and CSV for the result of triaging a drive."""

from squall.drives.triage_runs import TriageResult
from squall.reports.export import format_csv_table
from squall.reports.table import Table

DOUBT_NOTE = "Doubt runs from 0 to 100. It orders the sweeps of one drive, and is not an error rate."


def format_timestamp(seconds: float) -> str:
    """Return a time within a drive as "M:SS.S"."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


def format_triage_csv(triage: TriageResult) -> str:
    """Return a CSV row for each ranked sweep of `triage`."""
    rows = [record | {"reasons": "; ".join(record["reasons"])} for record in triage.serialize_ranking()]
    return format_csv_table(Table("", rows))
