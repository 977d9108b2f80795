"""The inner loops of k-means, of EM and of the Lasso."""
