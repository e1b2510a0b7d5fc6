"""Names, templates, structs and overloads."""
