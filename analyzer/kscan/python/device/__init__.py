"""What `triton.language` means."""
