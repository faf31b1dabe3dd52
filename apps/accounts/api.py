from apps.accounts.api_access import ApiRequest, KeyAuth
from apps.core.api import Schema, router

reads, writes = router("Deployment"), router("Deployment")


class EnabledOut(Schema):
    enabled: bool


@reads.get("/feedback/enabled", response=EnabledOut, auth=KeyAuth(None, admits_agent_keys=True))
def get_enabled(request: ApiRequest) -> EnabledOut:
    """Whether Evals is on for the deployment. Any member's key may ask."""
    return EnabledOut(enabled=request.auth.evals_is_on)
