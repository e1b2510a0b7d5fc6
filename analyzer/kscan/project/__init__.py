"""The files of a project, their words, and who includes whom."""
