"""Reads the words of one mail: its subject, which lines are quoted, and whether it holds a ballot.

A "mark" is a number that looks like a vote, such as +1. Nothing here knows about files or threads.
"""
