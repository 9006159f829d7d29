#!/opt/hashmesh/bin/python
"""The image's `hashmesh` command."""

import signal
import sys

import prebuilt_kernels

# Process 1 ignores a signal that it has no handler for. A server sets its own once it is ready.
signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
prebuilt_kernels.select()

from hashmesh.cli.main import main  # noqa: E402

main()
