"""What the reports of all models share: plot style, HTML pages, CSV and safe file writes."""
