"""The online pairwise ranker: negatives, learning and scoring."""
