"""Leaderboard rows, ranks, ties and robustness metrics, as pure functions of stored results."""
