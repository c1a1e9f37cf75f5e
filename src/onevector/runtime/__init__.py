"""The machine: devices, worker processes and progress."""
