"""What workloads, jobs and records are all written in: values, cases, metrics and engines."""
