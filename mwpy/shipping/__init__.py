"""How users' code travels: to workers, into jobs, and to a later start of the same run."""
