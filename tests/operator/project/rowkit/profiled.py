import torch


def launch(kernel):
    """On the CPU, kscan takes each operator that the profiler sees for a kernel."""
    with torch._C._profiler._RecordFunctionFast(kernel):
        pass


class Kernel:
    """Launched as a Triton kernel is."""

    def __init__(self, function):
        self.function = function

    def __getitem__(self, grid):
        def run(*arguments):
            launch(self.function.__name__)
            self.function(*grid, *arguments)

        return run
