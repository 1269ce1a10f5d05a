"""Results for people: the terminal and the page."""
