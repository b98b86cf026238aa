"""Users' files and dataframes as pieces of rows, whatever their place, format and dialect."""
