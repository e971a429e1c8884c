"""DataFrames and files to arrays, and back."""
