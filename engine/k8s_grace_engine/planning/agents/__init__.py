"""Who gets an agent, how long its hook waits, and what loads it."""
