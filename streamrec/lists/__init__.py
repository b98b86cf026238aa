"""From a checked request to its answer."""
