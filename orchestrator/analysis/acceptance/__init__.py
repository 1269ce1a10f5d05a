"""Holds a run against its job's `expect`: symptoms first, and then one fault for each cause."""
