"""What leaves for a colleague: pictures of a view, animations, a referral page and a table."""
