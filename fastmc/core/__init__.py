"""What every other package shares: columns, batches, DataFrames as arrays, and options."""
