"""Only so that pickles which name this package still load."""
