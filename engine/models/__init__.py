"""Inference: anything that labels a scan, whether a checkpoint, a user's model file or a Python function."""
