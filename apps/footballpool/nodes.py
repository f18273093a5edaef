"""The kinds of node. A node's data is a list: its kind, a size of code, then the kind's own."""

FROM = "from"  # This many words or more.
EXACTLY = "exactly"
TABLE = "table"  # With a count table, and a cursor if some of its children are done.
CASE = "case"  # With the rest of `Case.pack`.
SAMPLE = "sample"  # With the rest of `Sampling.pack`.
HUNT = "hunt"  # Local search, which never closes.
