"""Modules, their functions and imports, and who uses whom. Nothing here evaluates."""
