"""The forests that correct the ranker's shortlists, and the gate that admits them."""
