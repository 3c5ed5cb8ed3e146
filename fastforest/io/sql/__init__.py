"""`export_sql`: a fitted model as one SQL expression.

`dialects` writes names and values, `conditions` the tests of the splits, `cases` a whole tree, and `export` joins the
trees.
"""

from fastforest.io.sql.export import export_sql

__all__ = ["export_sql"]
