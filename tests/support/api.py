import json

from django.test import Client


class Api:
    """The JSON APIs as one key sees them. Each call checks the status that it expects."""

    def __init__(self, key):
        self.key = key
        self.client = Client(headers={"Authorization": f"Bearer {key}"}, enforce_csrf_checks=True)

    def get(self, path, status=200, **query):
        return _checked(self.client.get(f"/api/v1/evals{path}", query), status)

    def walk(self, path, **query):
        page = self.get(path, **query)
        rest = page["nextCursor"] and self.walk(path, **query | {"cursor": page["nextCursor"]})
        return page["items"] + (rest or [])

    def write(self, path, body=None, status=201, method="POST", headers=None):
        url, data = f"/api/v1/manage{path}", json.dumps(body or {})
        reply = self.client.generic(method, url, data, "application/json", headers=headers)
        return _checked(reply, status)

    def upload(self, content, name="tasks.csv"):
        url = f"/api/v1/manage/uploads?name={name}"
        return _checked(self.client.post(url, content, "application/octet-stream"), 201)["id"]

    def import_file(self, content, status=201, **body):
        target = {} if "datasetId" in body else {"name": "Imported"}
        body = {"uploadId": self.upload(content), **target, **body}
        return self.write("/datasets/import", body, status)


def _checked(reply, status):
    assert reply.status_code == status, reply.content
    return reply.json()
