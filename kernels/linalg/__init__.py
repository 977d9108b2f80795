"""Products of tall dense matrices and of sparse rows."""
