"""Errors, limits, parallel execution, array types and the base class of results."""
