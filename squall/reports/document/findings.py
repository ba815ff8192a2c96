"""The sentences of a report's opening summary: its findings and its caveats."""

from collections.abc import Iterator

from engine.common.text import format_count, format_truncated_list
from engine.ranking.rows import SeedGroup
from engine.scoring.limits import EFFECTS, Limit, LimitQuery
from engine.scoring.metrics import PEOPLE_RECALL, find_first_halvings
from engine.weather import parse_strength
from engine.weather.condition import ALL, Condition
from squall.reports.limits import format_limit_with_interval, format_strength
from squall.reports.overview import format_significance
from squall.reports.report_data import ModelReport, Report, RowLead, TargetReport

# A target with fewer gets a caveat.
MIN_RELIABLE_SCANS = 200  # 20 seconds of a drive
MIN_RELIABLE_PEOPLE_POINTS = 10_000  # one near person has 1,000


def format_scan_summary(target: TargetReport) -> str:
    """Return the number and kind of `target`'s scans, such as "250 real scans in bad weather"."""
    board = target.board
    if board.is_kitti_c:
        return format_count(board.scans, "artificially corrupted scan")
    scans = format_count(board.scans, "simulated scan" if board.simulated else "real scan")
    return f"{scans} in {_describe_recorded_weather(target)}"


def _describe_recorded_weather(target: TargetReport) -> str:
    if target.board.adverse:
        return "bad weather"
    conditions = target.model_reports[0].results
    has_recorded_weathers = any(condition != ALL and not condition.simulated for condition in conditions)
    return "mixed weather" if has_recorded_weathers else "clear weather"


def format_weather(target: TargetReport, condition: Condition) -> str:
    """Return `condition` for a reader, with whether it is simulated or recorded, and a simulated one's strength."""
    if condition.simulated:
        return f"simulated {condition.effect.replace('_', ' ')}, {_format_condition_strength(condition)}"
    return f"{_describe_recorded_weather(target)}, all scans" if condition == ALL else f"recorded {condition}"


def _format_condition_strength(condition: Condition) -> str:
    return format_strength(condition.effect, parse_strength(condition))


def iter_recorded_findings(target: TargetReport) -> Iterator[str]:
    """Yield each model's scores without simulated weather, then the leads and the first model's regressions."""
    yield from map(_format_recorded_scores, target.model_reports)
    yield from map(_format_lead, target.recorded_leads)
    for comparison in target.comparisons:
        if metric_names := list(dict.fromkeys(str(regression.metric) for _, regression in comparison.regressions)):
            yield (
                f"{comparison.candidate.model_name} is much worse than {comparison.baseline.model_name} in: "
                f"{format_truncated_list(metric_names, 3)}."
            )


def _format_recorded_scores(model_report: ModelReport) -> str:
    result = model_report.results[ALL]
    recall = PEOPLE_RECALL.compute(model_report.accumulators[ALL]).value
    text = f"{model_report.model.name} scores {result.scores.miou:.1f} mIoU"
    text += "." if recall is None else f", and recognises {recall:.1f}% of the points on people."
    if result.damage and result.damage.phantoms is not None:
        text += f" It labels {result.damage.phantoms:,.0f} false echoes in a scan as a person or a vehicle."
    limit = next(iter(_list_people_limits(model_report)), None)
    if limit and limit.labelled_count:
        text += (
            f" Counted as whole persons, scan by scan, it finds {limit.detected_count:,} of {limit.labelled_count:,}."
        )
    return text


def _format_lead(row_lead: RowLead, scope: str = "") -> str:
    leader, runner_up, lead = row_lead
    relation = f"{lead.value:.1f} mIoU ahead of" if lead.value else "level with"
    significance = format_significance(leader, runner_up, lead)
    return f"On the leaderboard{scope}, {_format_row(leader)} is {relation} {_format_row(runner_up)}{significance}."


def _format_row(seeds: SeedGroup) -> str:
    first_entry = seeds.entries[0]
    if first_entry.model.is_standalone:
        return seeds.name
    prefix = f"mean of {len(seeds.entries)} seeds: " if len(seeds.entries) > 1 else ""
    return f"{first_entry.title} ({prefix}{format_truncated_list(seeds.names, 3)})"


def iter_simulated_findings(target: TargetReport) -> Iterator[str]:
    """Yield each model's worst simulated condition, then the leads, then the models' limits for people."""
    for model_report in target.model_reports:
        results = model_report.results
        mious = {condition: result.scores.miou or 0 for condition, result in results.items() if condition.simulated}
        if mious:
            worst = min(mious, key=mious.__getitem__)
            yield (
                f"{model_report.model.name} does worst in {format_weather(target, worst)}, where its mIoU goes from "
                f"{results[ALL].scores.miou:.1f} to {mious[worst]:.1f}.{_format_halved_recall(model_report)}"
            )
    yield from (_format_lead(lead, " of all these weathers together") for lead in target.simulated_leads)
    names_without_limit = []
    for model_report in target.model_reports:
        name = model_report.model.name
        limits = _list_people_limits(model_report)
        if limits and limits[0].has_too_few_objects:
            names_without_limit.append(name)
        elif limits:
            threshold = f"{limits[0].query.keep_fraction:.0%}"
            listing = ". ".join(map(_format_effect_limit, limits))
            yield f"{name} keeps {threshold} of the people that it finds in clear air up to these limits. {listing}."
    if names_without_limit:
        names = " or ".join(names_without_limit)
        yield f"No weather limit for people can be given for {names}: too few are found in clear air."


def _format_halved_recall(model_report: ModelReport) -> str:
    """Name each effect's mildest strength that halves the recall of people, which the worst case alone would hide."""
    recalls = {
        condition: PEOPLE_RECALL.compute(accumulator).value
        for condition, accumulator in model_report.accumulators.items()
    }
    listing = "; ".join(
        f"in {condition.effect.replace('_', ' ')} at {_format_condition_strength(condition)} "
        f"({recalls[condition]:.1f}%)"
        for condition in find_first_halvings(recalls)
    )
    return f" Its recall of people, {recalls[ALL]:.1f}% before, is more than halved {listing}." if listing else ""


def _list_people_limits(model_report: ModelReport) -> list[Limit]:
    queries = (LimitQuery(effect, "people") for effect in EFFECTS)
    return [model_report.limits[query] for query in queries if query in model_report.limits]


def _format_effect_limit(limit: Limit) -> str:
    return f"{limit.query.effect.capitalize()}: {format_limit_with_interval(limit, limit.model_curve)}"


def iter_caveats(report: Report) -> Iterator[str]:
    """Yield a sentence for each reason to trust the report's scores less: small samples, simulation, unknown data."""
    small_targets = [target for target in report.targets if target.board.scans < MIN_RELIABLE_SCANS]
    if small_targets:
        sizes = ", ".join(f"{target.name} has {format_count(target.board.scans, 'scan')}" for target in small_targets)
        yield f"The sample is small: {sizes}. The figures describe those scenes, and not a model in general."
    for target in report.targets:
        point_count = PEOPLE_RECALL.compute(target.model_reports[0].accumulators[ALL]).point_count
        if not point_count:
            yield f"{target.name} has no labelled person, so it says nothing about people."
        elif point_count < MIN_RELIABLE_PEOPLE_POINTS:
            yield (
                f"{target.name} has only {format_count(point_count, 'point')} on people, "
                "so a few persons decide those figures."
            )
    if len({target.board.dataset for target in report.targets}) > 1:
        yield "Datasets may differ in sensor, place and classes too, so a gap between two is not the weather's alone."
    model_reports = [model_report for target in report.targets for model_report in target.model_reports]
    if any(condition.simulated for model_report in model_reports for condition in model_report.results):
        yield (
            "The simulated sensor lets the weather dim its echoes. A model that relies on their brightness suffers "
            "most from that, and may do better on a sensor that corrects for it."
        )
    if external_names := ", ".join(model.name for model in report.models if model.is_external):
        yield f"The training data of {external_names} is not known. If it held these scans, scores are too high."
    if not all(target.board.simulated for target in report.targets):
        yield from (f"{model.name} was trained on simulated scans only." for model in report.models if model.simulated)
    yield from report.warnings
