"""The methods of the studies, applied to one table of a user's own."""
