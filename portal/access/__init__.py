"""Who is acting, and the rows that they may read."""
