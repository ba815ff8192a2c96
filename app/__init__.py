"""What people touch: the dashboard and the command line. Both are thin, and no rule lives here."""
