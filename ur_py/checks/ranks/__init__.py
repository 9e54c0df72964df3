"""`urinfo ranks`: what each rank of a job sees, and what is misplaced."""
