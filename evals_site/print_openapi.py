"""Prints the two APIs' documents, for `context evals describe` when no server is named."""

import json
import sys

import django

if __name__ == "__main__":
    django.setup()
    from evals_site.openapi import documents

    found = documents()
    json.dump([found["evals"], found["manage"]], sys.stdout, default=str)
