"""Intervals, the sequential test, ratings and trends."""
