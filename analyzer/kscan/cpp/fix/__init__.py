"""Edits that cure a finding, worked out on the IR and the index."""
