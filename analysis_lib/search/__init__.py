"""The global search for knots: one on the hinge scan, and several by branch and bound."""
