"""Repeated moral hazard with two agents and a choice of regime: five stages of LPs, iterated."""
