"""What the ranker knows of items and users, apart from its weights.

catalogue, values, variants   the items, their attribute values, and which items are one product
items                         the same, as kernels read them
users, histories, shards      each user's own state: as kernels see it, as a whole, and in memory or on disk
families/                     the counters, and the ranker's inputs that are computed from them
tables/                       the data structures that hold the counters
clock, influence              guards against a wrong timestamp, and against one overactive user
kernels                       the paper's transaction kernels, for use outside any log
"""
