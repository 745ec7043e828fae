"""Coding agents as providers: each is a program that the user has installed and logged in to."""
