"""Settings proposed from a sample of a log and of its catalogue, for `streamrec init`."""
