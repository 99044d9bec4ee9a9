"""From the features of a query to ranked places, and whether to accept the best."""
