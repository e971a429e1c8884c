"""How values are removed."""
