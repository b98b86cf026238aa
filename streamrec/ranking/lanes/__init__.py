"""Learning a long log in parallel.

A lane is a copy of the ranker that learns the baskets of some of the users. In each round, all lanes start
from one shared state, and their changes to it are then merged. `merging` does that for the whole model, and
`weights` for its weights. Each kind of counter brings its own rule: see `features.families.popularity` and
`features.tables.pair_merging`.
"""
