"""The quadratic assignment problem, by branch-and-bound on a dual ascent."""
