"""GS1MC: solvers, likelihoods, priors and ranking."""
