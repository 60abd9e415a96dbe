"""Wire and storage types, errors and filter matching. No I/O."""
