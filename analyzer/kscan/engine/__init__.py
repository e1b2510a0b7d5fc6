"""Drive the analysis over many files: discovery, workers and the cache."""
