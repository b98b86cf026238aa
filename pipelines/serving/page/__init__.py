"""The page at `/`, where a merchandiser previews shelves, tries rules and reads results. It only reads."""
