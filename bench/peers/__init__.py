"""The libraries that fastmc is compared with."""
