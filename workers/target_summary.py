"""The part of a job's summary that names its targets and simulated conditions."""

from collections.abc import Sequence

from engine.common.text import format_truncated_list
from engine.datasets.split import SplitRef
from engine.weather.condition import Condition
from engine.weather.suites import CONDITION_SETS


def format_targets(targets: Sequence[SplitRef], conditions: Sequence[Condition]) -> str:
    """Return a phrase such as "on semanticstf:val, also under simulated fog"."""
    text = f"on {format_truncated_list([str(target) for target in targets])}"
    if conditions:
        text += f", also under simulated {format_truncated_list(_abbreviate_conditions(conditions))}"
    return text


def _abbreviate_conditions(conditions: Sequence[Condition]) -> list[str]:
    """Replace each complete suite, and each complete set of an effect's severities, with its name."""
    set_names = []
    remaining = list(conditions)
    for name, members in sorted(CONDITION_SETS.items(), key=lambda item: -len(item[1])):
        if set(members) <= set(remaining):
            set_names.append("weather and sensor faults" if name == "all" else name)
            remaining = [condition for condition in remaining if condition not in members]
    return [*set_names, *remaining]
