"""The result file: its layout, its writer and its reader."""
