"""The Apptainer runtime, and its images. Nothing here needs root."""
