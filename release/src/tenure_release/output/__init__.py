"""What people read: the terminal, the messages of a vote, and the frame of each HTML page."""
