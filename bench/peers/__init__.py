"""The other libraries, each at its best."""
