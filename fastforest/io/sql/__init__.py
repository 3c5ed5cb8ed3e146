"""`export_sql`: a fitted model as one SQL expression.

`dialects` writes names and values. `columns` reads the table's cells, by way of `cells` and `levels`.
`conditions` writes the tests of the splits, `cases` a whole tree, and `export` joins the trees.
"""

from fastforest.io.sql.export import export_sql

__all__ = ["export_sql"]
