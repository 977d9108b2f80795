"""Finds blocs: raters of one item who share an odd trait, and give it the same kind of rating."""
