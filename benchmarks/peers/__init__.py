"""The recommenders that a user would pick instead, scored on the baskets that `evaluate` scores."""
