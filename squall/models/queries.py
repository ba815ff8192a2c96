"""Reading stored models: the operations that `app` may call."""

# ruff: noqa: F401

from db.repositories.models import get_default_model_name, get_model, list_model_names, list_models
