"""The Array API standard, a file per chapter."""
