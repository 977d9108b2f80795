"""The half-sweep, the logits and the passes that learn the prior."""
