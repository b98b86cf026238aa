"""Finding the best items of a catalogue: filters, the exact scan and the tree search."""
