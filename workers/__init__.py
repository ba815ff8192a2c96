"""Background jobs: their kinds, the queue, scheduling policy, the Celery workers and the job process."""
