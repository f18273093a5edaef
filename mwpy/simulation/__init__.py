"""The real core under a seeded virtual clock, network and pool."""
