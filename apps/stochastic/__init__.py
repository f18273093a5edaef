"""Stochastic linear programs: a trust-region L-shaped method over nested Benders decomposition."""
