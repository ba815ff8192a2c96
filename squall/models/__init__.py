"""Use cases for models: registration, import, export and summaries."""
