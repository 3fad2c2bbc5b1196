"""The test and the confidence set for a searched knot, by repeating the search on resamples."""
