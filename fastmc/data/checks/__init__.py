"""The checks on what was read. They look at the result, whatever the format."""
