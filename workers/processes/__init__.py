"""The broker, the workers, their supervisor and the job process."""
