"""Results as pages and tables that people open: users' text always stays text in them."""
