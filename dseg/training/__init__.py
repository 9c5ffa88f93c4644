"""Fit the models that ship, and users' own."""
