"""The forests that correct the ranker's shortlists, and the gate that admits them.

A first fit samples shortlists from the log's latest third, or further back in a short log, and fewer where
baskets are large. A logistic curve turns a score into a chance. Re-ranked scores have a curve of their own,
fitted on shortlists that the forest did not train on. Baskets weigh as they do in NDCG, and 70% of the trees'
correction is applied.

Once a twentieth of the window is new, a refresh calibrates again and refits only what is stale:

- a branch, if its new rows number half of those that it had, or ADWIN finds that its error has risen;
- the trunk and all branches, if a branch's share of the rows has changed fourfold, if the trunk explains
  under 70% of what a new one would, or if `branches`, `trees` or `leaf` changed.

The risk of bad outcomes is learned from about three million events at most. Where the log shows fewer than
ten delays of bad news, news is taken to come evenly over 14 days, or half the log if that is shorter.
"""
