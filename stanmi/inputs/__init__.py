"""Reading formulas and data as users hold them. Shared by every family."""
