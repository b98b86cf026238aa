"""From a state, a user, a context and an item to a score."""
