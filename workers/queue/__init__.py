"""Creating, reading and changing stored jobs, with parsed specs and with messages for users."""
