"""0/1 programs with large symmetry groups, by orbital branching."""
