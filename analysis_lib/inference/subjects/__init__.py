"""Tests and confidence sets for repeated measures, calibrated by the scatter between subjects."""
