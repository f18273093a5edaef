"""The solvers that come with mwpy. They use its public API alone."""
