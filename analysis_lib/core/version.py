"""The package version: a literal, because the course runs the library without installing it."""

__version__ = "0.2.0"
