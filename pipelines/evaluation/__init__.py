"""`evaluate`: replay a log, and compare streamrec with the simple rules that a shop has without it.

The default cut leaves the last tenth of the events, or up to a quarter of a small log. streamrec answers as
it would be served, with the basket's time and occasion, but without the discount for bad outcomes. A cart is
a random half of a basket, at most five items, asked for as the user's and as a guest's. The bootstrap weighs
users, not baskets, because one user's baskets resemble each other. A user who is far more active than the
others counts less in the choice of the cut and the cases, and in the rules: see `streamrec.reranking.shares`.

The rules count only the goal as sales, and what a visitor did before logging in as the account's:

    best-sellers     the most sales so far
    trending         the same, halved every 14 days
    buy-it-again     the user's items, halved every 120 days, plus the trend (the top item's is one purchase)
    what-follows     what came within three items after the user's last one, weighted 1 / gap; then the trend
    open-cart        what the user touched and has not bought since, the latest first; then the trend. The
                     heaviest type below the goal counts as an hour more recent
    bought-together  the items that shared most baskets with the cart's; then the trend
"""

from streamrec.pipelines.evaluation.report import Report
from streamrec.pipelines.evaluation.run import evaluate

__all__ = ["Report", "evaluate"]
