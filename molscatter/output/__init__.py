"""What reaches the user: messages, progress bars, tables and files."""
