"""What the tasks share: plain functions of one environment."""
