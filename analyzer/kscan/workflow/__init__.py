"""Fit a scan into a team's day: suppressions, baselines, changes and fixes. The caller supplies the scanner."""
