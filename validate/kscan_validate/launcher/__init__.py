"""Confirm a finding in a Triton kernel by calling its launcher, with a control and with the example."""

from kscan_validate.launcher.route import LauncherRoute

ROUTE = LauncherRoute()
