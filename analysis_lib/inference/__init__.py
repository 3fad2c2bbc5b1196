"""Tests, confidence sets, cross-validation and diagnostics."""
