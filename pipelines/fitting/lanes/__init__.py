"""A large run is learned in rounds of lanes. A lane is one task: the baskets of one shard of the users."""
