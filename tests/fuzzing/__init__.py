"""Fuzzing: whatever a parser is given, it quickly gives a value or a `StreamrecError`.

`make test` runs the first seeds of each target. To run further ones, and to see one again:

    python -m tests.fuzzing --seconds 600
    python -m tests.fuzzing times --first 4711 --count 1

Put an input that fails into `test_findings.py`, since a seed gives another input once a target changes.
"""
