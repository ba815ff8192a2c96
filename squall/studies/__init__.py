"""Use cases for studies: planning their runs and tabulating their scores."""
