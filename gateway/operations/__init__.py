"""Each operation, written once. REST routes and commands are thin callers."""
