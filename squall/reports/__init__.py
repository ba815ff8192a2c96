"""Text, tables, charts and export files, shared by the dashboard and the command line."""
