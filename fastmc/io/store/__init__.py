"""Ratings on disk: a folder of id maps and of blocks by user and by item. docs/file-formats.md has the format."""
