"""Utilities that all engine packages share."""
