"""The vector type: the only place that knows the width of a register."""
