"""Where cases run, what runs next and when to stop. No Ray, and no clock of its own."""
