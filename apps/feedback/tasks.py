from apps.feedback import filling, giving, queues, replay  # noqa: F401 (they register their jobs)
