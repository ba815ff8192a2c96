"""A rule bounds one metric in one condition. Every verdict of the gate comes from `evaluate_rule`."""

from dataclasses import dataclass
from enum import StrEnum

from engine.scoring.confusion import ConfusionAccumulator
from engine.scoring.metrics import COMPARED_DECIMALS, Metric, MetricChange, compute_change
from engine.weather.condition import ALL, Condition


class RuleSource(StrEnum):
    """What asked for a rule."""

    FAIL_BELOW = "--fail-below"
    FAIL_ON_FALLS = "--fail-on-falls"
    RULES_FILE = "--rules"
    SHARP_REGRESSION = "sharp regression"  # implied by --fail-below and --fail-on-falls


@dataclass(frozen=True)
class Rule:
    """Lower bounds on a score, or upper bounds on phantoms."""

    source: RuleSource
    metric: Metric
    condition: Condition
    tolerance: float | None = None  # by how much the candidate may be worse than the baseline
    absolute_bound: float | None = None
    is_exclusive: bool = False  # a value on the threshold fails

    @property
    def title(self) -> str:
        return f"{self.metric}{format_condition(self.condition)}"


@dataclass(frozen=True)
class RuleResult:
    """The outcome of a rule. `passed` is None if the rule was skipped."""

    rule: Rule
    change: MetricChange | None  # None without ground truth
    threshold: float | None  # the stricter of the rule's bounds, as a value of the metric
    passed: bool | None

    def __str__(self) -> str:
        if self.change is None:
            return f"{self.rule.title} has no ground truth"
        if self.passed is None:
            return f"{self.rule.title} is 0 for both models"
        relations = ("at most", "under") if self.rule.metric.is_error_count else ("at least", "over")
        return (
            f"{self.rule.title} is {self.change.value:,.2f} against the baseline's {self.change.baseline:,.2f}, "
            f"and must be {relations[self.rule.is_exclusive]} {self.threshold:,.2f}"
        )


def evaluate_rule(rule: Rule, candidate: ConfusionAccumulator, baseline: ConfusionAccumulator) -> RuleResult:
    """Return whether the candidate's counts satisfy `rule`.

    The rule is skipped where its metric has no ground truth, and where it only compares a score of 0 with another 0.
    """
    measured = compute_change(rule.metric, candidate, baseline)
    if measured is None:
        return RuleResult(rule, None, None, None)
    sign = -1 if rule.metric.is_error_count else 1  # after multiplying by it, higher is better
    bounds = [] if rule.absolute_bound is None else [rule.absolute_bound]
    if rule.tolerance is not None:
        bounds.append(measured.baseline - sign * rule.tolerance)
    threshold = max(bounds, key=lambda bound: sign * bound)
    slack = round(sign * (measured.value - threshold), COMPARED_DECIMALS)
    passed = slack > 0 if rule.is_exclusive else slack >= 0
    if passed and not rule.metric.is_error_count and measured.value == measured.baseline == 0:
        return RuleResult(rule, measured, threshold, None)
    return RuleResult(rule, measured, threshold, passed)


def format_condition(condition: Condition) -> str:
    """Return a suffix such as " in simulated fog:heavy", which is empty for the whole target."""
    return "" if condition == ALL else f" in {'simulated ' * condition.simulated}{condition}"
