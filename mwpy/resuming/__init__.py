"""What makes a resumed run give the answer of an unbroken one, or be refused with the cause.

`master_state` saves and restores the master, with the `variables` outside its attributes. `origin`
records what a run was started from, and refuses a resume from anything else: other `arguments`,
`inputs` or code. `moves` follows a project to its new place.
"""
