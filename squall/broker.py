"""Probing the broker: the operations that `app` may call. Separate from `services`, since Celery is slow to import."""

# ruff: noqa: F401

from workers.processes.broker import check_broker
