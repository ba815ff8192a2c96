"""Scans with predictions or weather, encoded as files and as data for the viewer."""
