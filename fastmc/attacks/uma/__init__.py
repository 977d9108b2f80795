"""The method of the paper "Unorganized Malicious Attacks Detection": ratings = low-rank part + attack + noise."""
