from collections.abc import Mapping
from uuid import UUID

from apps.grading.definitions import Definition
from apps.grading.models import CriterionRevision


def revision_ids(*, organization_id: UUID, by_digest: Mapping[str, Definition]) -> dict[str, int]:
    """The stored revision of each definition, made on first use."""
    CriterionRevision.objects.bulk_create(
        [
            CriterionRevision(
                organization_id=organization_id,
                digest=digest,
                name=by_digest[digest].name,
                definition=by_digest[digest].as_json(),
            )
            for digest in sorted(by_digest)
        ],
        ignore_conflicts=True,
    )
    stored = CriterionRevision.objects.filter(organization_id=organization_id, digest__in=by_digest)
    return dict(stored.values_list("digest", "id"))
