"""Settings proposed from a sample of a log and of its catalogue, for `streamrec init`.

`proposals.py` leads through three stages:

1. Steps of a query (`queries`) give each item a complete row: `joins`, `cells`, `lines`, `fills` and
   `layouts`. A layout that they cannot mend is refused (`refusals`).
2. A column's name makes it a candidate for a role, and `checks` tests it on the sample. `roles` finds the
   user and the item, and `times`, `types`, `amounts` and `identities` the rest. `opinions`, `exclusions` and
   `availability` propose conditions, and `catalogues` attributes.
3. `summaries` says what was chosen, left out, not used and not understood, and `settings_file` writes it.

All that is known of vendors' and languages' names and values is in `assets/vocabulary.toml`. The usual words
for a cancelled order are barred even if the sample lacks them, since a later export may bring them.
"""
