"""The files of a project, and what is declared where."""
