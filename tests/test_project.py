import re
from pathlib import Path

import pytest
from django.core.management import call_command
from psycopg.conninfo import conninfo_to_dict

from evals_site.broker import pgmq_connection_string

PROJECT = Path(__file__).parents[1]


@pytest.mark.django_db
def test_no_migration_is_missing():
    call_command("makemigrations", "--check", "--dry-run")


def test_the_queue_connects_with_every_part_of_the_database_url():
    from pgmq.base import PGMQConfig

    url = "postgresql://app:p%20w%27d@db.example.com:6543/evals?sslmode=verify-full"
    used = PGMQConfig(conn_string=pgmq_connection_string(url)).dsn
    assert conninfo_to_dict(used) == conninfo_to_dict(url)


def test_every_link_in_the_docs_leads_somewhere():
    pages = [*PROJECT.glob("*.md"), *PROJECT.glob("docs/*.md")]
    for page in pages:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.+)", target.read_text(), re.MULTILINE)
                anchors = [
                    re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings
                ]
                assert anchor in anchors, (page.name, path, anchor)
    readme = (PROJECT / "README.md").read_text()
    assert [each.name for each in PROJECT.glob("docs/*.md") if each.name not in readme] == []
