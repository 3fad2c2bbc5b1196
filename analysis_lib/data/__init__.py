"""Files, tables and formulas to clean arrays."""
