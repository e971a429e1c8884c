"""Models of an outcome and its missingness: Ibrahim-Lipsitz and Heckman."""
