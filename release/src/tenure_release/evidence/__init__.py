"""What the stages pass to each other: the built files, and JSON that says what each stage found."""
