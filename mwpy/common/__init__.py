"""Small helpers that any process may use. They know nothing of tasks or workers."""
