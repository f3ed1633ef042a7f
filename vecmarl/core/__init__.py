"""The masked interface. Internal: its public names are those that `vecmarl` exports."""
