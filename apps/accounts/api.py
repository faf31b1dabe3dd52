from apps.accounts.api_access import ApiRequest, KeyAuth
from apps.core.api import Schema, router

reads, writes = router("Deployment"), router("Deployment")


class Enabled(Schema):
    enabled: bool


@reads.get("/feedback/enabled", response=Enabled, auth=KeyAuth(None, admits_agent_keys=True))
def is_enabled(request: ApiRequest) -> Enabled:
    """Whether Evals is on for the deployment. Any member's key may ask."""
    return Enabled(enabled=request.auth.evals_is_on)
