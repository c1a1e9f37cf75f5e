"""The machine: devices, launchers, worker processes and progress."""
