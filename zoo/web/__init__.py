"""`zoo serve`: the web app and its page. It needs the `serve` extra."""
