"""``analysis-book app``: a local web interface to the chapters. It computes no statistics."""
