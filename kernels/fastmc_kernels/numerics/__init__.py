"""Linear algebra, Newton's method, special functions and sorting."""
