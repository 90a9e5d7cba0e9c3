"""`explain`, and the report that it gives."""
