"""What a process tells its operators: logs, probes, metrics and traces. What is switched off is never imported."""
