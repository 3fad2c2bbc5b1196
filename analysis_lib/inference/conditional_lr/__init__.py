"""Exact inference on a knot, under normal errors. The book's appendix derives the formulas."""
