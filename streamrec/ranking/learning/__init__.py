"""The fold over the log: negatives, losses and the weights' updates."""
