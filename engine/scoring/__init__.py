"""Counting predictions against ground truth, and the scores, intervals and limits derived from the counts."""
