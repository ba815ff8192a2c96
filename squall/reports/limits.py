"""Text and a table for a weather limit: the strength at which a model loses too many objects."""

import math

from engine.common.text import format_count
from engine.scoring.bootstrap import MIN_BLOCKS
from engine.scoring.limits import Crossing, CrossingOutcome, Limit, RetentionCurve
from engine.weather import WEATHER
from squall.reports.table import Cell, Table
from squall.safety.limits import ModelLimit


def format_strength(effect: str, strength: float) -> str:
    """Return `strength` to two significant digits, with the unit of `effect`."""
    return f"{_format_two_digits(strength)} {WEATHER[effect].unit}"


def _format_two_digits(strength: float) -> str:
    """Return `strength` with two significant digits, which already exceed the precision of a limit."""
    return f"{float(f'{strength:.2g}'):,g}"


def format_limit(limit: Limit, curve: RetentionCurve) -> str:
    """Return the strength at which `curve` crosses the threshold, or why there is none."""
    effect = limit.query.effect
    outcome, strength = curve.limit
    if strength is not None:
        return format_strength(effect, strength)
    if outcome == CrossingOutcome.NEVER_BELOW:
        return f"not reached at {format_strength(effect, limit.strengths[-1])}, the worst tried"
    if outcome == CrossingOutcome.ALREADY_BELOW:
        return f"exceeded even at {format_strength(effect, limit.strengths[0])}, the mildest tried"
    return "too few objects"


def format_limit_interval(limit: Limit, curve: RetentionCurve) -> str:
    """Return the 95% interval of `curve`'s limit, mild bound first, or "" if it lies outside the tested strengths."""

    def format_bound(crossing: Crossing) -> str:
        if crossing.strength is not None:
            return _format_two_digits(crossing.strength)
        if crossing.outcome == CrossingOutcome.ALREADY_BELOW:
            return f"milder than {_format_two_digits(limit.strengths[0])}"
        return f"worse than {_format_two_digits(limit.strengths[-1])}"

    if curve.mildest_limit.strength is None and curve.mildest_limit == curve.severest_limit:
        return ""
    return f"{format_bound(curve.mildest_limit)} to {format_bound(curve.severest_limit)}"


def format_limit_with_interval(limit: Limit, curve: RetentionCurve) -> str:
    """Return `curve`'s limit, followed by its interval if it has one."""
    interval = format_limit_interval(limit, curve)
    return format_limit(limit, curve) + (f" (95% interval: {interval})" if interval else "")


def format_too_few_objects(limit: Limit) -> str:
    """Return a phrase with the number of distinct objects and the number that a limit needs."""
    counts = f"{limit.distinct_count:,} distinct, and {limit.query.min_object_count:,} are needed"
    return f"too few objects for a limit ({counts})"


def format_few_scenes_warning(limit: Limit) -> str:
    """Return the warning for a limit whose objects come from fewer than MIN_BLOCKS blocks of scans."""
    scene_count = format_count(limit.block_count, "scene")
    return f"The objects are from only {scene_count}, so the interval says little about others."


def format_limit_lines(model_limit: ModelLimit) -> list[str]:
    """Return the lines that state what was measured, the model's limit and a perfect model's."""
    limit = model_limit.limit
    query = limit.query
    scans = format_count(model_limit.target_scans, "simulated scan" if model_limit.simulated_scans else "real scan")
    if limit.scan_count != model_limit.target_scans:
        scans = f"{limit.scan_count:,} of its {scans}"
    lines = [
        f"{model_limit.model} on {model_limit.target} ({scans}) in simulated {query.effect}: "
        f"{query.group} {query.distance_range}.",
        _format_clear_detections(limit),
    ]
    if limit.has_too_few_objects:
        return [*lines, f"Those are {format_too_few_objects(limit)}. Use more scans, or a wider --range."]
    lines += [
        f"The {query.effect} at which under {100 * query.keep_fraction:g}% of those are still found:",
        f"  {model_limit.model}: {format_limit_with_interval(limit, limit.model_curve)}",
        f"  a perfect model: {format_limit_with_interval(limit, limit.sensor_curve)}",
    ]
    if limit.block_count < MIN_BLOCKS:
        lines.append(format_few_scenes_warning(limit))
    return lines


def _format_clear_detections(limit: Limit) -> str:
    object_sources = []
    if limit.clustered_count < limit.labelled_count:
        object_sources.append("instance ids")
    if limit.clustered_count:
        object_sources.append("clusters")
    text = f"In clear air it finds {limit.detected_count:,} of {format_count(limit.labelled_count, 'object')}"
    if object_sources:
        text += f" (from {' and '.join(object_sources)})"
    if limit.distinct_count < limit.detected_count:
        text += f". Without repeats in neighbouring scans, it finds {limit.distinct_count:,}"
    return f"{text}."


def build_limit_curve_table(limit: Limit) -> Table:
    """Return the percentage of objects that the model, and a perfect model, still detect at each strength."""
    effect = limit.query.effect
    curve = limit.model_curve
    rows: list[dict[str, Cell]] = [
        {
            f"{effect}, {WEATHER[effect].unit}": f"{strength:g}",
            "% kept": 100 * float(model_fraction),
            "95% interval": f"{100 * low:.0f} to {100 * high:.0f}",
            "% kept by a perfect model": 100 * float(sensor_fraction),
        }
        for strength, model_fraction, low, high, sensor_fraction in zip(
            limit.strengths,
            curve.retained_fraction,
            curve.lower_bound,
            curve.upper_bound,
            limit.sensor_curve.retained_fraction,
            strict=True,
        )
        if not math.isnan(model_fraction)
    ]
    notes = "The weather is simulated, and how many points it takes is not checked against a real sensor."
    return Table(f"Objects kept in simulated {effect}", rows, notes, is_ranked=False)
