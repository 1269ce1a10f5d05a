"""Reads and validates a job, and expands it into cases."""
