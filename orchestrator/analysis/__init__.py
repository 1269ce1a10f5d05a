"""From trials to figures that can be trusted. Pure functions."""
