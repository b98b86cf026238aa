"""Lanes learn side by side from one shared state. Here their changes are found, and merged."""
