from apps.feedback import filling, giving, replay  # noqa: F401 (they register their jobs)
