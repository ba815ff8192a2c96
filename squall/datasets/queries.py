"""Reading registered datasets: the operations that `app` may call."""

# ruff: noqa: F401

from db.repositories.dataset_reports import get_dataset_preview, list_dataset_reports
from db.repositories.datasets import Dataset, find_split_by_fingerprint, get_dataset, list_datasets
