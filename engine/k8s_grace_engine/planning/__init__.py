"""What a Pod should get: sleeps, agents and a grace period, and the edits that give them."""
