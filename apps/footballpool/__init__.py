"""The football-pool problem: covering codes of radius 1 over three symbols."""
