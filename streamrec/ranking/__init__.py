"""The online pairwise ranker: negatives, learning and scoring.

One function scores for learning and serving alike: hashed terms, plus one small layer over the counters of
`streamrec.features.families`, which enter on a logarithmic scale. A hashed term is a context token times an
item token, and its slot is the sum of theirs, so that a scan reads the weights in order. An item's tokens are
its id and its values, with separate weights for users who have had it: milk returns and a sofa does not. Each
group of terms has a learned gain. Of a user or a last item, the first 16 values count.

    context tokens                                                item tokens
    a constant; the user; the user's attributes; the occasion     the id and the values
    the time of day; the pause; the number of earlier baskets     the id; the last two also the values
    the last item's values                                        the values
    the last item; the last two; the earlier ones; the cart's     the id

- A basket is one commit's rows with one user and basket id, at their earliest time. An item repeated in it
  trains once. Randomness is keyed on the seed and the event's permanent number.
- A basket of the goal is ranked against shared negatives: from the user's history, co-visits, the catalogue
  and the latest events. Each score is corrected by the logarithm of its chance of being drawn. An unavailable
  item is left out once nobody has taken it for some weeks. After a million baskets, each gets ever fewer
  negatives and cart turns, down to a quarter.
- A basket of another type stands in for the goal with the chance that such a touch leads to it. The two
  heaviest other types each have counters of their own, and the rest share a third set.
- Where the log has `passed_over`, those items are the losers, and drawn negatives keep a tenth of their
  weight.
- A basket weighs as the root of its size. The weights move by AdaGrad. The sums of the dense ones fade, so
  that an old model still adapts, and requests use their running mean.
- Some baskets are learned again as a guest's, and some as a cart: one part, given the rest. Where baskets
  average under 1.5 items there are no carts, and context items count as the user's latest clicks.
- The more a user repeats, the fewer of their latest items count for co-visits. The larger their baskets, the
  less order counts. An item keeps up to 4,096 co-visited items, whose counts halve every 120 days.
- A user's repeats of an item add less than one buyer in all. A gap in the log fades popularity by at most
  four days. A late basket is decayed to each counter's clock, follows no item and changes no habit; from four
  days behind the clock, its chance to move the weights halves every four days.
"""
