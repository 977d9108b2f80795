"""Compiled loops. Arrays in, arrays out, no GIL; the callers check shapes and types."""
