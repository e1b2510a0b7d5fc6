"""What a name refers to in other files, and who calls a function."""
