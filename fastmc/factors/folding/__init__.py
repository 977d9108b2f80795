"""Adding ratings, users and items to a fitted model without a new fit."""
