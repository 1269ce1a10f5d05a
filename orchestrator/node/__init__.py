"""One machine: its hardware, its environments, and the workers that run on it."""
