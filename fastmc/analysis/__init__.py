"""What is estimated from a data set, and how the estimates are held and pooled."""
