"""What the ranker sees: hashes, transaction kernels, history counters and the catalogue."""
