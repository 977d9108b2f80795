"""The steps of k-means, of EM and of the Lasso."""
