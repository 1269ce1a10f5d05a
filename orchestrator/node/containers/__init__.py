"""The Docker runtime, and its images."""
