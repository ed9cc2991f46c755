"""How a solution moves when its problem does, by implicit differentiation."""
