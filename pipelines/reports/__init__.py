"""What the reports of `evaluate` and `experiment` share: the page, its style and its charts."""
