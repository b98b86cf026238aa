"""The sources that are not files: the inbox, which HTTP fills, and Kafka.

How far each has been read goes into the commit that holds its rows, so a row is learned exactly once.
"""
