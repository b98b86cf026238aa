"""Finding the best items of a catalogue without scoring them all. `lists.path` calls these steps in turn.

1. `seeds`: the first candidates of each source are scored, whatever the rules.
2. `pool`: the allowed items are collected, under the `rules`, with their `boosts`.
3. `finding`: a small catalogue is scanned. In a large one, the `sources` give further candidates in turn, and
   MCTS spends what is left of the budget. One rule stops each of them: its latest best score no longer comes
   near the list (`leaders`). A condition that few items meet is looked up instead (`postings`).
4. `top_n`: the list is selected from the pool, with its `variety`.

MCTS walks the attribute `tree`. It opens a `partial` copy of it (`expansion`), from `start_nodes`, and skips
what the rules exclude (`summaries`). The default (`guided`) follows an `estimate` of the scores; `uct` is the
published search. Exhausted nodes are pruned, so no item is found twice.

All of that is compiled and allocates nothing. The `searcher` keeps the indexes, and a `space` for each
thread.
"""
