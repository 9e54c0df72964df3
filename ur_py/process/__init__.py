"""Child processes with deadlines, and running or becoming a user's command."""
