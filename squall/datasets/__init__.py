"""Use cases for datasets: registration, targets and weathered copies."""
