"""What a run's policy allows: changes, approvals, budgets and roles."""
