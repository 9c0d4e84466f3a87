"""Medians, pairs, comparisons and verdicts."""
