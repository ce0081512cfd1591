"""Where the rows are: one array in memory, chunks that stream past, or Dask partitions."""
