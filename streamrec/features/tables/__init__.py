"""Exact tables that kernels can read: of ids, of counters and of pairs."""
