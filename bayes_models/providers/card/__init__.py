"""The report card: from a provider model's draws to a table, plots and a page."""
