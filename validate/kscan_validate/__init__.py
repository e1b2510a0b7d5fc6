"""Turn findings into repros, and run them."""
