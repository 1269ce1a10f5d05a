"""Builds one workload and times it. Runs on Python 3.8+ with nothing but its engine."""
