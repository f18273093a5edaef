"""Mixed integer programs: a race of HiGHS, then branch-and-cut on the pool."""
