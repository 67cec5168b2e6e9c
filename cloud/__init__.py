"""From a job description to running processes on a cluster."""
