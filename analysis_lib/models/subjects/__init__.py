"""Piecewise models for repeated measures: a mean curve with knots, and random effects."""
