"""The rules: one file each, whose docstring is its manual page."""
