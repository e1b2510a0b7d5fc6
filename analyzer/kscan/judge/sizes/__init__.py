"""How large an input one way in can take, from a run that follows it into every file."""
