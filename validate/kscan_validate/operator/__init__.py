"""The route through the operator: confirm a finding in PyTorch's own kernels with the installed torch."""

from kscan_validate.operator.route import OperatorRoute

ROUTE = OperatorRoute()

__all__ = ["ROUTE", "OperatorRoute"]
