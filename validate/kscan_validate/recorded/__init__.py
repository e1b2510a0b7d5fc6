"""The route through a project's own tests: record their calls, and grow those as torch's samples are grown."""

from kscan_validate.recorded.route import RecordedRoute

ROUTE = RecordedRoute()

__all__ = ["ROUTE", "RecordedRoute"]
