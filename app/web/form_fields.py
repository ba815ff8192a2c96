"""Fields and option lists that several forms share."""

from app.web.state import SessionState
from engine.common.text import format_count
from engine.weather.suites import CONDITION_SETS, SUITES
from squall.datasets.queries import list_datasets
from squall.datasets.targets import list_shared_class_splits
from squall.home import Home

WEATHER_HELP = (
    "`weather` is fog, rain, snow and wet ground at three severities, `sensor` the faults, and `all` both. "
    "Or type a physical strength, such as `fog:80` for 80 m of visibility or `rain:25` for 25 mm/h."
)


def get_split_scan_counts(home: Home) -> dict[str, int]:
    """Return the scan count of every selectable split, keyed by `dataset:split` or `dataset:split@label_map`."""
    scan_counts = {
        f"{dataset.name}:{split}": count
        for dataset in list_datasets(home).values()
        for split, count in dataset.scans.items()
    }
    return scan_counts | {split: scan_counts[split.partition("@")[0]] for split in list_shared_class_splits(home)}


def get_split_labels(home: Home) -> dict[str, str]:
    """Return the menu label of every selectable split."""
    return {split: f"{split} ({format_count(count, 'scan')})" for split, count in get_split_scan_counts(home).items()}


def select_weather_conditions(form: SessionState, label: str = "Also under simulated weather") -> list[str]:
    """Render the simulated weather field of `form`, and return the selected conditions and condition sets."""
    return form.select_multiple(
        label, "weather", [*CONDITION_SETS, *SUITES["all"]], help=WEATHER_HELP, accept_new_options=True, wrap=True
    )
