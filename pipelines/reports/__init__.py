"""What all reports share: the page, its style, charts and wording."""
