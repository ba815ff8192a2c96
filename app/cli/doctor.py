"""The checks of `squall doctor`: each tests one part of the set-up, and reports how to fix it."""

import shutil
import stat
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from app.web.sign_in_config import get_sign_in_config_path, load_sign_in_config
from engine.common.errors import SquallError
from engine.common.text import format_count, format_truncated_list
from squall import storage
from squall.broker import check_broker
from squall.datasets.queries import list_datasets
from squall.home import Home, format_expected_error, redact_secrets
from squall.runs.queue import (
    NO_WORKER_MESSAGE,
    RUNS_QUEUE,
    JobState,
    get_unschedulable_reason,
    list_live_workers,
    list_runs,
)
from squall.services import (
    get_available_backbones,
    get_available_methods,
    survey_devices,
    time_training_step,
)

MIN_FREE_DISK_BYTES = 2 * 10**9
MAX_LISTED_NAME_COUNT = 20


class CheckResult(NamedTuple):
    """The outcome of one check. The field names are the keys of `squall doctor --json`."""

    part: str
    state: Literal["ok", "warning", "broken", "skipped"]
    detail: str
    files: Sequence[str] = ()  # the keys of the unknown files that `detail` counts


class CheckWarning(Exception):
    """Raised by a check whose part works, but is probably misconfigured."""

    def __init__(self, message: str, files: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.files = files


class Check(NamedTuple):
    """How to test one part of the set-up."""

    run: Callable[[Home], str]  # returns the detail; raises CheckWarning, or any other error if the part is broken
    required_part: str | None  # the check is skipped if this part is broken or skipped
    hint: str = ""  # appended to an error that names no SQUALL_ variable


def _check_home(home: Home) -> str:
    free_bytes = shutil.disk_usage(home.directory).free
    if free_bytes < MIN_FREE_DISK_BYTES:
        raise CheckWarning(f"{home.directory} has only {free_bytes / 1e9:.1f} GB free. Free some, or move SQUALL_HOME.")
    return f"{home.directory}, with {free_bytes / 1e9:.0f} GB free"


def _check_devices(home: Home) -> str:
    devices, warnings = survey_devices(home)
    _, *gpus = devices  # the CPU is first
    details = ["; ".join(f"{device.name} ({', '.join(device.backends)})" for device in devices)]
    if not gpus and not warnings and shutil.which("nvidia-smi"):
        warnings.append("There is an NVIDIA driver, but torch sees no GPU. Install a CUDA build of torch.")
    for gpu in {gpu.name: gpu for gpu in gpus}.values():  # one GPU of each model
        step_summary, step_warnings = time_training_step(home, gpu)
        details.append(step_summary)
        warnings = warnings + step_warnings
    detail = ". ".join(filter(None, details))
    if warnings:
        raise CheckWarning(f"{detail}. {' '.join(warnings)}")
    return detail


def _check_database(home: Home) -> str:
    home.open()
    return home.settings.database_url


def _check_artifacts(home: Home) -> str:
    home.artifacts.check_writable()
    if unknown_keys := storage.list_unknown_files(home):
        raise CheckWarning(
            f"{home.settings.artifacts_url} holds {format_count(len(unknown_keys), 'file')} that the database does not "
            "know, as after restoring an older backup. They stay until you run `squall doctor --delete-unknown-files`.",
            unknown_keys,
        )
    return home.settings.artifacts_url


def _check_broker(home: Home) -> str:
    check_broker(home)
    settings = home.settings
    is_database_shared = not settings.database_url.startswith("sqlite")
    is_broker_local = settings.broker_url.startswith("sqla+sqlite")
    is_artifact_store_local = "://" not in settings.artifacts_url
    if is_database_shared and (is_broker_local or is_artifact_store_local):
        raise CheckWarning("The database is shared, but the broker or the artifacts are local. Set all three URLs.")
    return settings.broker_url


def _check_workers(home: Home) -> str:
    workers = list_live_workers(home)
    if not workers:
        raise CheckWarning(NO_WORKER_MESSAGE)
    for job in list_runs(home, states=(JobState.QUEUED,)):
        if reason := get_unschedulable_reason(job, workers):
            raise CheckWarning(f"No worker can take run {job.id}. {reason}")
    descriptions = [
        f"{worker.name} on {worker.capabilities.device.name}" for worker in workers if worker.queue == RUNS_QUEUE
    ]
    return format_truncated_list(descriptions, MAX_LISTED_NAME_COUNT)


def _check_datasets(home: Home) -> str:
    worker_directories = {path for worker in list_live_workers(home) for path in worker.capabilities.folders}
    datasets = list_datasets(home)
    for dataset in datasets.values():
        if dataset.path not in worker_directories and not Path(dataset.path).is_dir():
            raise SquallError(
                f"Neither this machine nor a worker can read {dataset.name} at {dataset.path}. "
                "Mount it, or use `squall dataset remove`."
            )
    return format_truncated_list(list(datasets), MAX_LISTED_NAME_COUNT)


def _check_methods(home: Home) -> str:
    methods = get_available_methods(home)
    for method in methods.values():
        if method.broken:
            raise SquallError(f"{method.description} Fix it, or remove it from SQUALL_METHODS.")
    backbones = get_available_backbones(home)
    for backbone in backbones.values():
        if backbone.broken:
            raise SquallError(f"{backbone.description} Fix it, or remove it from SQUALL_BACKBONES.")
    return f"{len(methods)} can be trained, on {format_truncated_list(list(backbones), MAX_LISTED_NAME_COUNT)}"


def _check_sign_in(home: Home) -> str:
    config = load_sign_in_config(home)
    if not config:
        return "not set up, so only this machine has write access"
    config_path = get_sign_in_config_path(home)
    if config_path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        raise CheckWarning(f"Other users can read the secrets in {config_path}. Run chmod 600 on it.")
    return f"{len(config.allowed_users)} allowed users"


CHECKS = {
    "home": Check(_check_home, None, "Set SQUALL_HOME to a directory that you can write to."),
    "devices": Check(_check_devices, "home", "Reinstall torch."),
    "database": Check(_check_database, "home", "Check SQUALL_DATABASE_URL, and that its server runs."),
    "artifacts": Check(
        _check_artifacts,
        "database",
        "Check SQUALL_ARTIFACTS_URL, that its bucket or directory exists, and the AWS_ variables.",
    ),
    "broker": Check(
        _check_broker, "home", "Check SQUALL_BROKER_URL (redis://:PASSWORD@HOST/0), and that its server runs."
    ),
    "workers": Check(_check_workers, "database"),
    "datasets": Check(_check_datasets, "database"),
    "methods": Check(_check_methods, "database"),
    "sign-in": Check(_check_sign_in, "home"),
}


def run_checks() -> Iterator[CheckResult]:
    """Yield the result of each of CHECKS in order, with secrets redacted. A failure is a result, and never raised."""
    get_home = cache(Home)  # created inside a check, because invalid settings make it raise
    unusable_parts = set()
    for part, check in CHECKS.items():
        if check.required_part in unusable_parts:
            result = CheckResult(part, "skipped", f"needs the {check.required_part}")
        else:
            result = _run_check(part, check, get_home)
        if result.state in ("broken", "skipped"):
            unusable_parts.add(part)
        yield result._replace(detail=redact_secrets(result.detail))


def _run_check(part: str, check: Check, get_home: Callable[[], Home]) -> CheckResult:
    try:
        return CheckResult(part, "ok", check.run(get_home()))
    except CheckWarning as warning:
        return CheckResult(part, "warning", str(warning), warning.files)
    except Exception as error:
        message = format_expected_error(error) or " ".join(str(error).split()) or type(error).__name__
        if "SQUALL_" not in message:
            message = f"{message.rstrip('.')}. {check.hint}".strip()
        return CheckResult(part, "broken", message)
