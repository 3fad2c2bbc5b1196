"""Tests and model selection for changes in a series, with its errors fitted together."""
