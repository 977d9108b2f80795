"""Clusters of users and of items: mixtures of Gaussians, subspace clustering, and summaries of the results."""
