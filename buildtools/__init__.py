"""Compiles stan/ into the executables that a stanmi wheel carries."""
