from apps.feedback import expiry, filling, giving, queues, replay  # noqa: F401 (they register jobs)
