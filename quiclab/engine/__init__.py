"""Lanes, the scheduler and the store."""
