"""Scheduling policy: which worker may run a job, how often it is attempted, and how shards are divided. No SQL."""
