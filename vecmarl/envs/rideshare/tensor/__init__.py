"""The torch engine of rideshare. It is imported only for `engine="torch"`."""
