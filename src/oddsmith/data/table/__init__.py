"""Tables as input: columns are profiled, a schema is decided, and rows are encoded by it."""
