"""What a run keeps on disk, and how what earlier releases kept is read."""
