"""From a study to rows on disk: random streams, tasks, Dask and the run directory."""
