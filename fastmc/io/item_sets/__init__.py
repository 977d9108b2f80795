"""The many forms of `exclude=` and `candidates=`. Each gives items, either for everybody or by user."""
