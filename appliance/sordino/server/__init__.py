"""`sordino serve`: the API and the dashboard. It needs the `serve` extra."""
