"""earmark for other libraries. Each adapter is an install extra, and is imported by name."""
