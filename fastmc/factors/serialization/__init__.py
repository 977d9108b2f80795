"""Models and checkpoints as arrays and JSON. docs/file-formats.md describes the formats."""
