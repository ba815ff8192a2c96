"""The gate: the rules that the options ask for, and the verdict on a candidate."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from db.home import Home
from db.repositories.models import get_model
from engine.common.errors import SquallError
from engine.common.text import format_truncated_list
from engine.networks.compute import Compute
from engine.scoring.metrics import PHANTOMS, Metric, compute_change, list_groups
from engine.scoring.ranges import DistanceRange
from engine.weather.condition import ALL
from engine.weather.suites import expand_conditions
from squall.leaderboards.current_target import CurrentTarget, list_bias_warnings, list_simulation_warnings
from squall.safety.comparison import Comparison, ConditionComparison, compare_scores
from squall.safety.rules import Rule, RuleResult, RuleSource, evaluate_rule
from squall.safety.rules_file import RuleDefinition, read_rules_file
from squall.safety.scoring import Scorer
from workers.processes.submit import ProgressContextFactory, open_foreground_runner

MIN_GROUP_POINT_COUNT = 100  # of a group's sharp regression that fails with --fail-below alone
MIN_PHANTOM_INCREASE = 10  # per scan. Phantoms fail if they rise by this many and double


@dataclass(frozen=True)
class GateRequest:
    """The arguments of `squall compare`."""

    candidate: str
    baseline: str
    target: str
    weather: Sequence[str] = ()
    metric: str = "miou"
    range: str | None = None
    fail_below: float | None = None
    fail_on_falls: bool = False
    rules_path: Path | None = None
    compute: Compute = field(default_factory=Compute)


@dataclass(frozen=True)
class Verdict:
    """A comparison with the results of its rules. Without any rule it passes."""

    comparison: Comparison
    results: list[RuleResult]
    warnings: list[str]  # reasons to distrust a figure
    notes: list[str]  # which version of a model file the figures belong to

    @property
    def failures(self) -> list[RuleResult]:
        return [result for result in self.results if result.passed is False]

    @property
    def unjudged_sources(self) -> list[RuleSource]:
        """The options of which every rule was skipped."""
        judged_sources = {result.rule.source for result in self.results if result.passed is not None}
        sources = dict.fromkeys(result.rule.source for result in self.results)
        return [source for source in sources if source not in {*judged_sources, RuleSource.SHARP_REGRESSION}]

    @property
    def passed(self) -> bool:
        return not self.failures and not self.unjudged_sources


def run_gate(home: Home, request: GateRequest, watch_progress: ProgressContextFactory) -> Verdict:
    """Score the two models where needed and return the verdict. Raise SquallError if they cannot be compared."""
    if request.fail_below is not None and not math.isfinite(request.fail_below):
        raise SquallError(
            f"The threshold --fail-below is in percentage points, such as -0.5, and not {request.fail_below}."
        )
    candidate = get_model(home, request.candidate)
    baseline = get_model(home, request.baseline)
    # The candidate has no influence on the classes: it could otherwise remove those that it fails on.
    target = CurrentTarget.resolve(home, request.target, [baseline])
    metric = Metric.parse(request.metric, DistanceRange.parse(request.range), target.split.classes)
    definitions = read_rules_file(request.rules_path, target.split.classes) if request.rules_path else []
    conditions = list(expand_conditions(request.weather)) or [ALL]
    scored_conditions = list(dict.fromkeys([*conditions, *(name for rule in definitions for name in rule.conditions)]))

    with open_foreground_runner(home, watch_progress) as run_job:
        scorer = Scorer(target, scored_conditions, request.compute, run_job, watch_progress)
        candidate_scores = scorer.score_candidate(candidate)
        baseline_versions = scorer.score_baseline(baseline)
    comparisons = [
        compare_scores(str(target), candidate_scores, baseline_scores, conditions, metric)
        for baseline_scores in baseline_versions
    ]

    warnings = scorer.warnings
    for model in (candidate, baseline):
        entry = target.find_entry(model) or target.find_entry(model, simulated=True)
        warnings += (
            list_bias_warnings(entry, scored_conditions)
            if entry
            else list_simulation_warnings(model, scored_conditions)
        )
    if skipped_conditions := [entry.condition for entry in comparisons[0].by_condition if not entry.change]:
        warnings.append(
            f"The {metric} has no labelled point in {format_truncated_list(skipped_conditions)}, "
            "so it is skipped there."
        )
    verdicts = [
        Verdict(comparison, _evaluate_rules(request, definitions, comparison), [*dict.fromkeys(warnings)], scorer.notes)
        for comparison in comparisons
    ]
    return min(verdicts, key=lambda verdict: (verdict.passed, verdict.comparison.overall.difference))


def _evaluate_rules(
    request: GateRequest, definitions: list[RuleDefinition], comparison: Comparison
) -> list[RuleResult]:
    default_conditions = [entry.condition for entry in comparison.by_condition]
    rules = [
        Rule(RuleSource.RULES_FILE, definition.metric, condition, definition.tolerance, definition.absolute_bound)
        for definition in definitions
        for condition in definition.conditions or default_conditions
    ]
    if request.fail_below is not None:
        metric = comparison.overall.metric
        rules += [Rule(RuleSource.FAIL_BELOW, metric, name, -request.fail_below) for name in default_conditions]
    if request.fail_below is not None or request.fail_on_falls:
        for entry in comparison.by_condition:
            rules += _build_sharp_regression_rules(comparison, entry, request.fail_on_falls)
    return [evaluate_rule(rule, *comparison.get_accumulators(rule.condition)) for rule in rules]


def _build_sharp_regression_rules(
    comparison: Comparison, entry: ConditionComparison, fail_on_falls: bool
) -> Iterator[Rule]:
    """Yield a rule for each group's recall, over all ranges and wherever it fell sharply, and one for phantoms.

    With `fail_on_falls`, also yield one for each class's IoU, and for groups with under MIN_GROUP_POINT_COUNT points.
    """
    accumulators = comparison.get_accumulators(entry.condition)
    classes = accumulators[0].classes
    source = RuleSource.FAIL_ON_FALLS if fail_on_falls else RuleSource.SHARP_REGRESSION
    metrics = [regression.metric for regression in entry.regressions if regression.metric.kind == "recall"]
    metrics += [Metric("recall", group) for group in list_groups(classes)]
    metrics += [Metric("iou", name) for name in classes.names if fail_on_falls]
    for metric in dict.fromkeys(metrics):
        measured = compute_change(metric, *accumulators)
        if measured and (fail_on_falls or measured.point_count >= MIN_GROUP_POINT_COUNT):
            yield Rule(source, metric, entry.condition, measured.regression_threshold, is_exclusive=True)
    if entry.phantoms:
        tolerance = max(entry.phantoms.baseline, MIN_PHANTOM_INCREASE)
        yield Rule(RuleSource.SHARP_REGRESSION, PHANTOMS, entry.condition, tolerance, is_exclusive=True)
