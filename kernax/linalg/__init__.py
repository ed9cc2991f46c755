"""Linear algebra on matrices that need not be stored."""
