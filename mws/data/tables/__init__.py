"""Text tables, workbooks and data frames: their cells, their columns and their joins."""
