"""A user's own table as one replication: fit, mice, pool, ampute and diagnostics."""
