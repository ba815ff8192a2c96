"""Use cases for runs: requests, the queue, deletion and transfer between homes."""
