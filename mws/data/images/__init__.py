"""Volumes and surfaces: from files to one masked matrix, and from maps back to files."""
