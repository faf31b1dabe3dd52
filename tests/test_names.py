"""A name stays within its workspace."""

import json

from django.utils import timezone

from apps.accounts.services import create_workspace
from apps.monitors.models import Monitor
from apps.workflows.models import Workflow
from tests.support import factories
from tests.support.api import Api


def test_a_name_is_looked_up_in_the_keys_own_workspace_unless_another_is_given(owner, workspace):
    other = create_workspace(organization=workspace.organization, name="Other")
    dataset = factories.make_dataset(other)
    api = Api(factories.make_key(owner, workspace, all_workspaces=True))
    scope = json.dumps({"kind": "one", "workspaceId": str(other.id)})
    assert api.get("/lookup", name=dataset.name) == []
    assert api.get("/lookup", name=dataset.name, workspaceScope=scope)[0]["id"] == str(dataset.id)


def test_an_archived_workflow_can_be_named_to_restore_it(api, workspace):
    old = Workflow.objects.create(workspace=workspace, name="Refunds", archived_at=timezone.now())
    assert api.get("/lookup", kind="workflow", name="Refunds") == []
    assert api.get("/lookup", kind="archived-workflow", name="Refunds")[0]["id"] == str(old.id)


def test_a_refusal_does_not_name_a_monitor_out_of_reach(api, workspace):
    other = create_workspace(organization=workspace.organization, name="Secret")
    shared = workspace.organization.library_criteria.create(name="Kind", definition=factories.JUDGE)
    monitor = Monitor.objects.create(workspace=other, name="Secret", pass_mark=0.5)
    monitor.bindings.create(criterion=shared)
    refusal = api.write(f"/criteria/{shared.id}", status=400, method="DELETE")
    assert refusal["error"].startswith("A monitor in another workspace uses “Kind”.")
