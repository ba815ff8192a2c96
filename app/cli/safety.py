"""The `limit`, `compare` and `report` commands, which assess a model for release."""

from pathlib import Path
from typing import Annotated

import typer

from app.cli import options
from app.cli.output import (
    AsJson,
    print_json,
    print_json_or_text,
    print_rows,
    print_warnings,
    show_job_progress,
    stderr,
    stdout,
)
from app.cli.running import open_job_runner
from engine.scoring.limits import DEFAULT_KEEP_FRACTION, DEFAULT_SCAN_COUNT, LimitQuery
from engine.scoring.ranges import DistanceRange
from squall.home import Home
from squall.reports import comparison
from squall.reports.limits import build_limit_curve_table, format_limit_lines
from squall.reports.report_file import write_report
from squall.reports.runs import format_job_summary
from squall.runs.queue import ModelSpec
from squall.safety import limits
from squall.safety.gate import GateRequest, Verdict
from squall.safety.junit import run_gate_with_junit
from squall.safety.serialization import serialize_verdict

cli = typer.Typer()
REGRESSION_EXIT_CODE = 3  # 1 and 2 mean invalid input


@cli.command()
def limit(
    model: str,
    target: options.Target,
    weather: Annotated[str, typer.Option(help="fog, rain or snow.")],
    group: Annotated[str, typer.Option(help="people, vehicles, or a classes file's group `things`.")] = "people",
    distance_range: Annotated[str | None, typer.Option("--range", help="NEAR:FAR in metres, such as 20:40.")] = None,
    keep: Annotated[
        float, typer.Option(help="The fraction of the objects that must still be found.")
    ] = DEFAULT_KEEP_FRACTION,
    scans: Annotated[
        int, typer.Option(help="Use at most this many, spread evenly over the target.")
    ] = DEFAULT_SCAN_COUNT,
    device: options.Device = "auto",
    backend: options.Backend = "auto",
    precision: options.Precision = "auto",
    as_json: AsJson = False,
) -> None:
    """Find the simulated weather at which MODEL loses too many of the objects that it finds in clear air."""
    home = Home()
    query = LimitQuery(weather, group, DistanceRange.parse(distance_range), keep)
    compute = options.parse_compute(device, backend, precision)
    with open_job_runner(home) as run_job:
        model_limit = limits.measure_limit(home, model, target, query, compute, run_job, scans)
    if as_json:
        print_json(limits.serialize_limit(model_limit))
    else:
        stdout.print("\n".join(format_limit_lines(model_limit)))
        if not model_limit.limit.has_too_few_objects:
            curve_table = build_limit_curve_table(model_limit.limit)
            stdout.print()
            print_rows(curve_table.rows)
            stdout.print(curve_table.notes)
    print_warnings(model_limit.warnings)


@cli.command()
def compare(
    model: str,
    baseline: str,
    target: options.Target,
    weather: Annotated[list[str] | None, typer.Option(help="Compare in these simulated conditions.")] = None,
    metric: Annotated[str, typer.Option(help="miou, iou:CLASS or recall:GROUP, such as recall:people.")] = "miou",
    distance_range: Annotated[
        str | None, typer.Option("--range", help="NEAR:FAR, each 0, 10, 20, 30 or 50 m. 20: is all beyond 20 m.")
    ] = None,
    fail_below: Annotated[
        float | None,
        typer.Option(
            help="Exit with 3 if MODEL minus BASELINE is under this in any condition, "
            "a group's recall falls sharply, or phantoms double."
        ),
    ] = None,
    fail_on_falls: Annotated[
        bool,
        typer.Option("--fail-on-falls", help="Exit with 3 on any sharp fall, also of a single class."),
    ] = False,
    rules: Annotated[Path | None, typer.Option(help="A TOML file of rules. Exit with 3 if any fails.")] = None,
    junit: Annotated[Path | None, typer.Option(help="Write the rules' results to this JUnit XML file.")] = None,
    device: options.Device = "auto",
    backend: options.Backend = "auto",
    precision: options.Precision = "auto",
    as_json: AsJson = False,
) -> None:
    """Show MODEL's score minus BASELINE's, and judge it. A model file is scored again each time."""
    request = GateRequest(
        candidate=model,
        baseline=baseline,
        target=target,
        weather=weather or [],
        metric=metric,
        range=distance_range,
        fail_below=fail_below,
        fail_on_falls=fail_on_falls,
        rules_path=rules,
        compute=options.parse_compute(device, backend, precision),
    )
    verdict = run_gate_with_junit(Home(), request, show_job_progress, junit)
    if as_json:
        print_json(serialize_verdict(verdict))
    else:
        _print_verdict(verdict)
    print_warnings(verdict.warnings)
    if not verdict.passed:
        stderr.print(comparison.format_failure(verdict))
        raise typer.Exit(REGRESSION_EXIT_CODE)
    if verdict.results and verdict.comparison.regressions:  # so that a CI log shows a regression that no rule covers
        regression = comparison.format_regression(*verdict.comparison.regressions[0])
        print_warnings([f"It passes, but with a sharp fall in the {regression}. See --fail-on-falls."])


def _print_verdict(verdict: Verdict) -> None:
    stdout.print(comparison.format_headline(verdict.comparison))
    if len(verdict.comparison.by_condition) > 1:
        print_rows(comparison.build_condition_rows(verdict.comparison))
    for line in comparison.format_details(verdict):
        stdout.print(line)


@cli.command()
def report(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help="The first is compared with the others.")],
    targets: options.Targets,
    output: Annotated[Path, typer.Option("--output", "-o", help="The HTML file to write.")],
    measure: Annotated[
        bool, typer.Option(help="Measure what is missing first. Without that, the report says what is missing.")
    ] = True,
    device: options.Device = "auto",
    backend: options.Backend = "auto",
    precision: options.Precision = "auto",
    as_json: AsJson = False,
) -> None:
    """Write one HTML file that opens offline, with scores, limits, phantoms and the worst scans."""
    home = Home()
    with open_job_runner(home) as run_job:
        contents = write_report(
            home,
            models,
            targets,
            output,
            measure_missing=measure,
            compute=options.parse_compute(device, backend, precision),
            run_job=run_job,
            on_measurement=_print_measurement,
        )
    print_json_or_text({"output": str(output), "not_measured": contents.missing}, f"Wrote {output}.", as_json)
    print_warnings(contents.missing)


def _print_measurement(spec: ModelSpec, number: int, count: int) -> None:
    stderr.print(f"Measuring {number} of {count}: {spec.model}, {format_job_summary(spec, {})}")
