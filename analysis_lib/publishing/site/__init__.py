"""The parts of the Sphinx extension, which ``publishing.extension`` registers."""
