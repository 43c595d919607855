"""Splits, the task with its metrics, and intervals and tests."""
