"""Compare two models by their likelihood ratio, against a null distribution made by resampling."""
