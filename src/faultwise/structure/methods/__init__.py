"""The searches: hill climbing, and the immune algorithm as published and as our default."""
