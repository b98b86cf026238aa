"""The dense inputs of the ranker, in families. Each family's file holds all that the family needs:

- the columns that it stores, and how an event is counted in them;
- its scratch space, which becomes a part of `streamrec.ranking.workspace`;
- its inputs, and the `fill_...` kernel that computes them for a batch of items;
- the words in which `explain` gives their share of a score.

A `fill_...` kernel writes its family's inputs from the column `first` on, and reads no other family's. So the
families can be filled in any order. `declaration`, `entries`, `visit`, `batch` and `value_cache` hold what
they share, and `counting` counts a basket in all of a user's own counters.

These words are used throughout:

    goal     the type of event that lists aim for, such as a purchase
    take     to have a goal event for an item
    touch    an event of any other type, such as a view
    grade    a class of event types: the goal, or one of three classes of touches
    basket   one user's events of one grade at one time
    step     a user's basket of any grade; "baskets" alone counts those of the goal
    value    a value of an item attribute, such as the brand "Acme"
    trait    a value of a user attribute, such as the age band "30 to 39"
    entry    a user's row of counters for one item, value or word
    word     also 32 bits of a table, where tables are the subject
"""
