import os
import sys

if __name__ == "__main__":
    # `python -m` puts the working directory first on the path, where the scanned tree could stand in for a module.
    if sys.path[0] in ("", os.getcwd()) and not __file__.startswith(os.path.join(os.getcwd(), "kscan", "")):
        del sys.path[0]

    from kscan.cli import main

    main(prog_name="kscan")
