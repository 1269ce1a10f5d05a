"""Every call to NVML, for the GPUs of this machine. Any of its fields may be missing."""
