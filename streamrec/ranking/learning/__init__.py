"""Learning a block of the log, basket by basket. The same log always gives the same bits.

A basket is one commit's rows with one user and basket id, at their earliest time. Each goes through:

    numbering        ids become numbers, in `baskets`
    schedule         how far it counts in what users share, and as which training examples it is learned
    describe         each example's inputs, as they were just before the basket, with its `negatives`
    example_buffer   the examples wait here, so that another thread can learn them
    learn            each example's `losses`, then the `updates` of the ranker and of the items' `vectors`
    count            the basket is added to its user's counters and to the shared ones

`trainer` runs these stages. Every random draw is keyed on the seed and the basket's permanent number.
"""
