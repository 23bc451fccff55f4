"""What several rules share, and the parts of a rule that pages show too."""
