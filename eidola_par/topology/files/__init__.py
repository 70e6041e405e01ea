"""Other tools' topology files."""
