"""Turns what users pass into checked arrays and options, or into an error that names the cause."""
