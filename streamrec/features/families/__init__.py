"""The dense inputs of the ranker, a family a file: each is declared, counted, filled and explained there."""
