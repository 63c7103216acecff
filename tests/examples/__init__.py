"""One module for each Stan program, named after it.

Its `MODELS` maps names to functions that build small models, which between them use every prior and
constraint in that program. tests/comparison/test_normalisation.py runs them all.
"""
