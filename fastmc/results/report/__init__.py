"""Results for reading: the terminal, the HTML page and tables for a paper."""
