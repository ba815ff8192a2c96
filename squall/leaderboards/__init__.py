"""Use cases for leaderboards: stored scores and their rankings."""
