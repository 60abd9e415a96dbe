"""Every operation, at a usual size and at ten times that."""
