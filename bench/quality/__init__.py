"""The quality of predictions, clusters and detection."""
