"""How bytes hold rows: dialects, headers, row boundaries, JSON arrays, and knowing content again."""
