"""The statistical model, and the search, fit, verdict and tracker that rest on it."""
