"""The language of formulas and expressions."""
