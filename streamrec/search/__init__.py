"""Finding the best items of a catalogue: filters, the exact scan and the tree search.

In the tree, each attribute is a level and the available items are the leaves. A missing value is a value, an
amount stands in its band, and an item with a list of values hangs under the first. More than 32 siblings are
split into bands of popularity, so without attributes those bands are the levels. The first request builds the
tree; later events and catalogue rows move only their own items.

1. The obvious candidates are the user's history, what users with the same attributes take, the co-visits of
   the cart and the latest items, and the best sellers most like those. Scores and probabilities are measured
   against all of them, even where a small budget searches only some.
2. The guide (`estimate`) is fitted to their scores. If the list already beats what it expects from the tree,
   the request is done, unless it has `context` or `max_per`.
3. Further candidates of the same kinds follow, and items that share rare words with the user's.
4. MCTS (`guided`) spends the rest, from `start_nodes`. Exhausted nodes are pruned, so no item is found twice.

A condition that few items meet is looked up (`postings`); others prune the tree (`summaries`). Each boost
gets a pass of its own over the items that it favours, which for one under 1 are those that it does not match.
With `max_per`, the passes repeat, barred from the values that the list has used up. A product's variants are
scored once.
"""
