"""The gate's comparison and verdict, as text and tables."""

from collections import defaultdict

from engine.common.text import format_count, format_truncated_list
from engine.ranking.rows import Difference
from engine.scoring.metrics import PEOPLE_RECALL, Metric, MetricChange
from engine.weather.condition import ALL, Condition
from squall.reports.ranking import format_row_difference
from squall.reports.table import Cell
from squall.safety.comparison import Comparison
from squall.safety.gate import Verdict
from squall.safety.rules import RuleResult, RuleSource, format_condition

MAX_LISTED_REGRESSIONS = 10
_STATUS_LABELS = {True: "passed", False: "FAILED", None: "skipped"}


def format_headline(comparison: Comparison) -> str:
    """Return the line with both models' values of the metric, and their difference."""
    overall = comparison.overall
    scope = "" if ALL in comparison.conditions else f" under simulated {format_truncated_list(comparison.conditions)}"
    evidence = "too few scans for an interval" if comparison.margin is None else "with its 95% interval over scans"
    if overall.metric != Metric():
        scope += f", {overall.metric}"
        evidence = f"on {format_count(overall.point_count, 'labelled point')}"
    values = _format_values(comparison, overall)
    return f"{comparison.target}{scope}: {values}. {format_row_difference(comparison.difference)}, {evidence}."


def build_condition_rows(comparison: Comparison) -> list[dict[str, Cell]]:
    """Return a table row for each condition."""
    rows = []
    for entry in comparison.by_condition:
        row: dict[str, Cell] = {"condition": entry.condition, "model": None, "baseline": None, "difference": "skipped"}
        if entry.change:
            difference = format_row_difference(Difference(entry.change.difference, entry.margin))
            row |= {"model": entry.change.value, "baseline": entry.change.baseline, "difference": difference}
        if comparison.phantoms:
            row["phantoms"] = entry.phantoms.value if entry.phantoms else None
            row["baseline phantoms"] = entry.phantoms.baseline if entry.phantoms else None
        rows.append(row)
    return rows


def format_details(verdict: Verdict) -> list[str]:
    """Return the lines after the table: people, phantoms, sharp regressions, the worst scans, notes and rules."""
    comparison = verdict.comparison
    lines = []
    if comparison.people and comparison.overall.metric != PEOPLE_RECALL:
        point_count = format_count(comparison.people.point_count, "labelled point")
        lines.append(f"Recall of people: {_format_values(comparison, comparison.people)}, on {point_count}.")
    if comparison.phantoms:
        lines.append(f"Phantoms per scan: {_format_values(comparison, comparison.phantoms)}.")
    return (
        lines
        + _format_regressions(comparison)
        + _format_worst_scans(comparison)
        + verdict.notes
        + _format_rules(verdict)
    )


def format_regression(condition: Condition, regression: MetricChange) -> str:
    """Return a sharp regression with its values and its number of points."""
    point_count = format_count(regression.point_count, "labelled point")
    values = f"from {regression.baseline:.1f} to {regression.value:.1f}"
    return f"{regression.metric}{format_condition(condition)}, {values} ({point_count})"


def format_failure(verdict: Verdict) -> str:
    """Return one line that says why `verdict` did not pass."""
    if not verdict.failures:
        source = verdict.unjudged_sources[0]
        skipped = next(result for result in verdict.results if result.rule.source == source)
        return f"Failed: {source} judged nothing, since every rule was skipped: {skipped}."
    first = min(verdict.failures, key=_get_failure_order)
    candidate_name = verdict.comparison.candidate.model_name
    baseline_name = verdict.comparison.baseline.model_name
    sharp_regressions = [result for result in verdict.failures if _is_sharp_regression(result)]
    if first.rule.source == RuleSource.FAIL_BELOW and first.change and first.rule.tolerance is not None:
        reason = f"{candidate_name} minus {baseline_name} is {first.change.difference:+.2f} {first.rule.title}"
        reason += f", which is under {0 - first.rule.tolerance:g}"
    elif sharp_regressions == verdict.failures:
        regression_count = format_count(len(sharp_regressions), "sharp fall")
        return f"Regression: {regression_count} from {baseline_name} to {candidate_name}: {first}."
    else:
        reason = str(first)
    other_titles = [result.rule.title for result in verdict.failures if result is not first]
    return f"Regression: {reason}." + (
        f" Also failed: {format_truncated_list(other_titles, 3)}." if other_titles else ""
    )


def _is_sharp_regression(result: RuleResult) -> bool:
    is_sharp_rule = result.rule.source in (RuleSource.SHARP_REGRESSION, RuleSource.FAIL_ON_FALLS)
    return is_sharp_rule and not result.rule.metric.is_error_count


def _get_failure_order(result: RuleResult) -> tuple[bool, float]:
    """Sort the largest drop that fails --fail-below first, and keep the order of the other rules."""
    if result.rule.source == RuleSource.FAIL_BELOW and result.change:
        return False, result.change.difference
    return True, 0


def _format_values(comparison: Comparison, change: MetricChange) -> str:
    candidate_name = comparison.candidate.model_name
    return f"{candidate_name} {change.value:,.1f}, {comparison.baseline.model_name} {change.baseline:,.1f}"


def _format_regressions(comparison: Comparison) -> list[str]:
    """List each metric once, in the condition where it dropped most."""
    texts_by_metric = defaultdict(list)
    for condition, regression in comparison.regressions:
        texts_by_metric[regression.metric].append(format_regression(condition, regression))
    lines = [
        f"  {first}" + (f", and in {format_count(len(rest), 'more condition')}" if rest else "")
        for first, *rest in texts_by_metric.values()
    ]
    if len(lines) > MAX_LISTED_REGRESSIONS:
        lines[MAX_LISTED_REGRESSIONS:] = [f"  and {len(lines) - MAX_LISTED_REGRESSIONS:,} more, which --json lists"]
    return ["Fell sharply:", *lines] if lines else []


def _format_worst_scans(comparison: Comparison) -> list[str]:
    subject = comparison.overall.metric.subject
    scans = ", ".join(
        f"{scan.name} ({scan.baseline_error_count:,} to {scan.error_count:,})" for scan in comparison.worst_scans
    )
    scope = (f" of {subject}" if subject else "") + format_condition(comparison.worst.condition)
    return [f"Scans with the greatest rise in wrong points{scope}: {scans}."] if scans else []


def _format_rules(verdict: Verdict) -> list[str]:
    """List the rules of a rules file, the failures, and the skipped rules of --fail-below."""
    if not verdict.results:
        return []
    outcomes = [result.passed for result in verdict.results]
    summary = ", ".join(f"{outcomes.count(passed)} {label.lower()}" for passed, label in _STATUS_LABELS.items())
    listed_results = [
        result
        for result in verdict.results
        if result.passed is False
        or result.rule.source == RuleSource.RULES_FILE
        or (result.passed is None and result.rule.source == RuleSource.FAIL_BELOW)
    ]
    return [f"Rules: {summary}.", *(f"  {_STATUS_LABELS[result.passed]}: {result}" for result in listed_results)]
