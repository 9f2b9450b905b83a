"""Measurements of latency, memory and power on the machine that runs them."""
