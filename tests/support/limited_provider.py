from tests.support.model_server import Reply, add_up


def allowing(models, at_once, delay=0.1, headers=None):
    """A model that answers 429 beyond so many calls at once. It keeps a list of those refused."""

    def program(request):
        if models.in_flight < at_once:
            return Reply(add_up(request), delay=delay)
        program.refused.append(request)
        return Reply("Too many at once.", 429, dict(headers or {}))

    program.refused = []
    return program
