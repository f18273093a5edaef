"""The real scheduler, loop and worker state, under a seeded virtual clock, network and pool."""
