"""Ratings, and the ways in: tables, matrices, files and generators."""
