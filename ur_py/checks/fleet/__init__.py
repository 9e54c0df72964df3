"""`urinfo diff`: which nodes' snapshots are unlike the rest."""
