"""Settings proposed from a sample of a log and of its catalogue, for `streamrec init`.

The names and values that it knows, in the larger European and East Asian languages, are in
`assets/vocabulary.toml`. It bars the usual words for a cancelled order even if the sample lacks them, since a
later export may bring them. A query gets `per_file`, so that exports may overlap, unless it names a file or
reads nested JSON or Parquet. It also proposes:

    weights, undo   views weigh 1, wishes 2, carts 3 and purchases 5; refunds and cancellations undo
    visitor         an anonymous id; or an e-mail address or a session where the user is missing
    guests          a user such as 0 that has far more rows than a person
    amount          a line's total, or its price if there is no quantity; in a query, price times quantity
    timezone        a column that names one, if the times have no offset
    attributes      with name, text and parent: the catalogue's columns, or the log's with one value an item
"""
