"""Bases, error structures and response families, and their fits at given knots."""
