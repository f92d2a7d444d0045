"""What to measure, and where: on one device here, on every device of this machine, or on a fleet."""
