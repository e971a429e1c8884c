"""A study: its specification, its grid, and what each cell resolves to."""
