"""Named bytes, in a folder or on S3, and the ways in which they fail."""
