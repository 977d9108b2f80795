"""Mixtures of Gaussians over the factors, and how one is chosen."""
