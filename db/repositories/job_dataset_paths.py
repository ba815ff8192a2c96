"""Updates the dataset paths in the JSON specs of unfinished runs, whatever their kind."""

from typing import Any

from sqlalchemy import Connection

from db.repositories.jobs import ACTIVE_STATES, RETRYABLE_STATES, get_run_specs, update_job_spec
from engine.datasets.layout import has_files


def update_dataset_path(connection: Connection, name: str, dataset_kind: str, new_path: str) -> None:
    """Set `new_path` in each unfinished run that refers to the dataset `name` at a path that no longer has files."""

    def relocate(node: Any, is_root: bool = False) -> Any:
        if isinstance(node, list):
            return [relocate(child) for child in node]
        if not isinstance(node, dict):
            return node
        # At the root, `kind` is the job's kind. Below it, the node is a SplitRef and `kind` is the dataset's.
        is_match = node.get("dataset") == name and (is_root or node["kind"] == dataset_kind)
        if is_match and not has_files(node["path"]):
            return node | {"path": new_path}
        return {key: relocate(child) for key, child in node.items()}

    for job_id, spec in get_run_specs(connection, ACTIVE_STATES + RETRYABLE_STATES).items():
        new_spec = relocate(spec, is_root=True)
        if new_spec != spec:
            update_job_spec(connection, job_id, new_spec)
