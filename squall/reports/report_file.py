"""Writing the HTML report to a file, for `squall report` and `squall.report`."""

from collections.abc import Callable, Sequence
from pathlib import Path

from db.home import Home
from engine.networks.compute import Compute
from squall.models.registration import get_verified_model
from squall.outputs import write_output
from squall.reports.report_data import Report, ReportRequest, collect_report, validate_report_path
from workers.processes.submit import ModelSpec
from workers.queue.jobs import Job


def write_report(
    home: Home,
    model_names: Sequence[str],
    targets: Sequence[str],
    output_path: Path,
    *,
    measure_missing: bool,
    compute: Compute,
    run_job: Callable[[ModelSpec], Job],
    on_measurement: Callable[[ModelSpec, int, int], None] = lambda *_: None,
) -> Report:
    """Write the report to `output_path` and return its contents.

    With `measure_missing`, first run the jobs whose results are missing, calling `on_measurement(spec, number, count)`
    before each. Raise SquallError for an invalid path, model or target, or a failed job.
    """
    from squall.reports.document import render_report_html  # Matplotlib is slow to import

    validate_report_path(home, output_path)
    verified_names = [get_verified_model(home, name).name for name in model_names]
    request = ReportRequest.from_names(home, verified_names, targets)
    specs = request.list_missing_runs(compute, rerun_model_files=True) if measure_missing else []
    for number, spec in enumerate(specs, 1):
        on_measurement(spec, number, len(specs))
        run_job(spec)
    report = collect_report(request, run_job, are_model_files_rerun=measure_missing)
    write_output(home, output_path, render_report_html(report).encode())
    return report
