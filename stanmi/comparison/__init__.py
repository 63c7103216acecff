"""Comparing fits. This knows the interfaces in stanmi/model.py and stanmi/fit.py, and no family."""
