"""What a cell holds: a number, a unit, a state, or no reading."""
