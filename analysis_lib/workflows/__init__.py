"""One module for each question. Every verdict and JSON value is computed here."""
