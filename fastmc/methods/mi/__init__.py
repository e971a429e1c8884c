"""Methods that fill in the missing values."""
