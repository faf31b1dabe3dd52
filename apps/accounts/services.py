import secrets

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils.crypto import salted_hmac
from django.utils.text import slugify

from apps.accounts import audit
from apps.accounts.actors import Actor
from apps.accounts.models import (
    Capability,
    Deployment,
    Membership,
    Organization,
    Role,
    User,
    Workspace,
)

DEFAULT_ORGANIZATION = "My organization"
DEFAULT_WORKSPACE = "Main"
STARTING_ROLES = {
    Role.Kind.OWNER: [],
    Role.Kind.ADMIN: [],
    Role.Kind.MEMBER: [Capability.WRITE],
    Role.Kind.REVIEWER: [Capability.REVIEW],
    Role.Kind.ANALYST: [Capability.READ_TRACES, Capability.MANAGE_WORKFLOWS],
}


def lock_deployment() -> Deployment:
    """Makes first-run steps take turns, for the rest of the transaction."""
    return Deployment.objects.select_for_update().get_or_create(id=1)[0]


@transaction.atomic
def create_organization(*, name: str) -> Organization:
    lock_deployment()
    organization = Organization.objects.create(
        name=name, uses_environment_providers=not Organization.objects.exists()
    )
    Role.objects.bulk_create(
        Role(organization=organization, name=kind.label, kind=kind, capabilities=capabilities)
        for kind, capabilities in STARTING_ROLES.items()
    )
    return organization


@transaction.atomic
def first_organization() -> Organization:
    lock_deployment()
    existing = Organization.objects.order_by("created_at").first()
    return existing or create_organization(name=DEFAULT_ORGANIZATION)


def create_workspace(
    *, organization: Organization, name: str, is_sample: bool = False
) -> Workspace:
    # Always with a suffix, or a taken slug would give away another organization's workspace.
    slug = f"{slugify(name)[:30] or 'workspace'}-{secrets.token_hex(3)}"
    return Workspace.objects.create(
        organization=organization, name=name, slug=slug, is_sample=is_sample
    )


def switches() -> Deployment:
    return Deployment.objects.first() or Deployment(id=1)


@transaction.atomic
def change(*, actor: Actor, thing: Deployment | Organization | Workspace, **values: object) -> None:
    kind = thing._meta.model_name
    before = audit.fields_of(thing, values)
    audit.record(
        actor, f"{kind}.changed", getattr(thing, "name", "Switches"), before=before, after=values
    )
    # Other organizations see in their own logs what the deployment's administrator did to them.
    others = Organization.objects.exclude(id=actor.organization.id)
    affected = others if isinstance(thing, Deployment) else others.filter(id=thing.id)
    if differing := {name: value for name, value in values.items() if before[name] != value}:
        for each in affected:
            audit.record_for(
                each.id, "The deployment's administrator", f"{kind}.changed", each.name, **differing
            )
    for name, value in values.items():
        setattr(thing, name, value)
    thing.save(update_fields=list(values))


@transaction.atomic
def set_deployment_admin(*, actor: Actor, email: str, is_admin: bool) -> None:
    lock_deployment()
    user = User.objects.filter(email=email.lower()).first()
    # Another organization's admin can make an account under any address, by inviting it.
    if user is None or (is_admin and not user.memberships.filter(organization=actor.organization)):
        raise ValidationError(f"{email} is not a member of {actor.organization.name}.")
    if not (is_admin or User.objects.filter(is_deployment_admin=True).exclude(id=user.id).exists()):
        raise ValidationError("A deployment needs an administrator.")
    before, after = (
        {"administers the deployment": each} for each in (user.is_deployment_admin, is_admin)
    )
    audit.record(actor, "deployment.changed", user.email, before=before, after=after)
    User.objects.filter(id=user.id).update(is_deployment_admin=is_admin)


def setup_token() -> str | None:
    """The secret in the first owner's link. It stops working once anyone has an account."""
    if User.objects.filter(is_program=False).exists():
        return None
    return salted_hmac("first owner", "", algorithm="sha256").hexdigest()[:40]


@transaction.atomic
def ensure_owner(
    *, email: str, password: str | None, organization_name: str | None, first_only: bool = False
) -> tuple[Membership, Workspace]:
    """Makes whatever is missing of an owner, their organization and a workspace in it."""
    lock_deployment()
    is_first = not User.objects.filter(is_program=False).exists()
    if first_only and not is_first:
        raise ValidationError("This deployment already has an owner.")
    user = User.objects.filter(email=email.lower()).first()
    if user is None:
        if not password:
            raise ValidationError("A new owner needs a password: set EVALS_OWNER_PASSWORD.")
        user = User(email=email.lower(), is_deployment_admin=is_first)
        user.set_password(password)
        user.full_clean()
        user.save()

    organization = _organization_for(user, organization_name, is_first=is_first)
    membership, _ = Membership.objects.update_or_create(
        organization=organization,
        user=user,
        defaults={"role": organization.roles.get(kind=Role.Kind.OWNER)},
    )
    workspace = organization.workspaces.filter(is_sample=False).order_by("created_at").first()
    return membership, workspace or create_workspace(
        organization=organization, name=DEFAULT_WORKSPACE
    )


def _organization_for(user: User, name: str | None, *, is_first: bool) -> Organization:
    if name is None:
        own = Organization.objects.filter(memberships__user=user).order_by("created_at").first()
        return own or first_organization()
    if is_first:
        # The sample workspace may have made the first organization before anyone could name it.
        organization = first_organization()
        organization.name = name
        organization.save(update_fields=["name"])
        return organization
    return Organization.objects.filter(name=name).first() or create_organization(name=name)


@transaction.atomic
def set_switches(**values: object) -> None:
    """For first-run set-up, when nobody is signed in."""
    lock_deployment()
    Deployment.objects.update(**values)
