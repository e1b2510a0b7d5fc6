"""Control flow: statements, loops, function bodies and launches."""
