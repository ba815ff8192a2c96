"""Use cases for standalone scans and recordings: segmentation and triage."""
