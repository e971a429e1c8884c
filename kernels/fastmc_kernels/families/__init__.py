"""Analysis models."""
