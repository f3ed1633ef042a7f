"""What release 0.1.0 (commit 3f53c94) did, which every later one has to do too."""
