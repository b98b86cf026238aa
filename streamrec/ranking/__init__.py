"""The online pairwise ranker. `scoring.score.score_items` scores for learning and serving alike.

A score is a sum of hashed terms, plus a network of one hidden layer over the inputs of
`streamrec.features.families`. That package also defines the words goal, take, touch, value and trait.

A hashed term is the weight of a context token times an item token. An item's tokens are its id and its
attribute values. They are other tokens for a user who has had them, since milk is bought again and a sofa is
not. Each group of context tokens has a learned gain.

    context tokens                                                item tokens
    a constant; the user; the user's attributes; the occasion     the id and the values
    the time of day; the pause; the number of earlier baskets     the id; the last two also the values
    the last item's values                                        the values
    the last item; the last two; the earlier ones; the cart's     the id

The score of a list then gets a correction for what was shown and dismissed: see `scoring.correction`.

Where to read on:

    ranker       the object that owns all state, and learns blocks of the log
    model        the state that users share, as kernels see it; `presets` makes it from the settings
    layout       where each input and each dense weight lies
    workspace    a thread's scratch space
    scoring/     from a visit and some items to their scores
    learning/    from a basket to training examples, steps of the weights, and counts
    lanes/       merging rankers that learned side by side
    paper/       what `preset = "paper"` does differently
    explain      a score, split into reasons
"""
