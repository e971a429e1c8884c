"""From replication rows to measures, ANOVA, plots and the report."""
