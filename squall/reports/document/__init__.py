"""Renders a report as one HTML file, with no script and no external resource."""

from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from squall.reports.document.context import build_template_context
from squall.reports.report_data import Report
from squall.reports.table import format_cell


def render_report_html(report: Report) -> str:
    """Return `report` as a complete HTML document. The template escapes every value but the rendered matrices."""
    template_directory = Path(__file__).parent
    loader = FileSystemLoader([template_directory, template_directory.parent])  # the parent has matrix.css
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["format_cell"] = format_cell
    return environment.get_template("report.html").render(build_template_context(report))
