"""Data that is not one array in memory: chunks that stream past, and Dask partitions."""
