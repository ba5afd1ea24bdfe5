"""What other files say of a workload."""
