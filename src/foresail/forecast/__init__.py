"""What load is coming: one model a file."""
