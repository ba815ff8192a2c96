"""Queries and writes, grouped by subject. They take and return plain values, never SQLAlchemy expressions."""
