"""The parts put together, and the entry points that they are run from."""
