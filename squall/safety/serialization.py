"""A verdict as the JSON of `squall compare --json`."""

from typing import Any

from engine.scoring.metrics import Metric, MetricChange
from engine.weather.condition import ALL
from squall.safety.comparison import Comparison, ConditionComparison
from squall.safety.gate import Verdict
from squall.safety.rules import RuleResult


def serialize_verdict(verdict: Verdict) -> dict[str, Any]:
    """Return the keys that docs/safety.md lists."""
    comparison = verdict.comparison
    failed_conditions = {result.rule.condition for result in verdict.failures}
    return {
        "model": comparison.candidate.model_name,
        "miou": comparison.candidate.compute_miou(comparison.conditions),
        "baseline": comparison.baseline.model_name,
        "baseline_miou": comparison.baseline.compute_miou(comparison.conditions),
        "target": comparison.target,
        "conditions": comparison.conditions,
        "simulated": ALL not in comparison.conditions,
        **_serialize_metric(comparison.overall.metric),
        **_serialize_change(comparison.overall),
        **_serialize_details(comparison),
        "passed": verdict.passed,
        "rules": [_serialize_rule_result(result) for result in verdict.results],
        "by_condition": [
            {
                "condition": entry.condition,
                **_serialize_change(entry.change),
                **_serialize_details(entry),
                "passed": entry.condition not in failed_conditions,
                "skipped": entry.change is None,
            }
            for entry in comparison.by_condition
        ],
        "sharp_falls": [
            {"condition": condition, **_serialize_metric(regression.metric), **_serialize_change(regression)}
            for condition, regression in comparison.regressions
        ],
        "worst_scans": [
            {"scan": name, "condition": comparison.worst.condition, "wrong": wrong, "baseline_wrong": baseline_wrong}
            for name, wrong, baseline_wrong in comparison.worst_scans
        ],
        "warnings": verdict.warnings + verdict.notes,
    }


def _serialize_rule_result(result: RuleResult) -> dict[str, Any]:
    return {
        **_serialize_metric(result.rule.metric),
        "condition": result.rule.condition,
        "candidate": result.change and result.change.value,
        "baseline": result.change and result.change.baseline,
        "threshold": result.threshold,
        "passed": result.passed,
    }


def _serialize_metric(metric: Metric) -> dict[str, Any]:
    return {"metric": metric.option_value, "range": metric.distance_range.option_value}


def _serialize_change(change: MetricChange | None) -> dict[str, Any]:
    values = (change.value, change.baseline, change.difference, change.point_count) if change else (None, None, None, 0)
    return dict(zip(("value", "baseline_value", "difference", "points"), values, strict=True))


def _serialize_details(comparison: Comparison | ConditionComparison) -> dict[str, Any]:
    return {
        "margin": comparison.margin,
        "people_recall": comparison.people and comparison.people.value,
        "baseline_people_recall": comparison.people and comparison.people.baseline,
        "phantoms": comparison.phantoms and comparison.phantoms.value,
        "baseline_phantoms": comparison.phantoms and comparison.phantoms.baseline,
    }
