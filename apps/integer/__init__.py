"""What `mip` and `symmetric` share: integer programs, and a tree search on their LPs."""
