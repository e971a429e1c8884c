"""Performance measures, their means over cells, and ANOVA."""
