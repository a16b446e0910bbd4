"""The Users and Groups that Wardkey serves. They have only the attributes that it uses, and the rest is discarded."""

from datetime import UTC, datetime
from typing import Annotated, Any

import scim2_models as scim
from pydantic import Field
from scim2_models import CaseExact, ComplexAttribute, Mutability, Required, Uniqueness

from ehr.administration.provisioning import models
from ehr.administration.provisioning.people import PersonView
from policies.accounts import contacts
from policies.accounts.users import AccountError, tidy_name

LARGEST_PAGE = 200
_LARGEST_USER = 8192  # characters of JSON
_LONGEST_EXTERNAL_ID = 1000


class Email(ComplexAttribute):
    """Unlike the library's, it takes any text, so that an odd address never keeps a leaver from being deactivated."""

    value: str | None = None
    type: str | None = Field(None, examples=["work", "home", "other"])
    primary: bool | None = None


class User(scim.Resource[Any]):
    """A member of the hospital's staff."""

    __schema__ = scim.User.__schema__

    user_name: Annotated[str | None, Uniqueness.server, Required.true] = None
    name: scim.Name | None = None
    display_name: str | None = None
    emails: list[Email] | None = None
    active: bool | None = None


class Member(ComplexAttribute):
    value: Annotated[str | None, Mutability.immutable, CaseExact.true] = None
    ref: Annotated[scim.Reference["User"] | None, Mutability.immutable] = Field(
        None, serialization_alias="$ref", validation_alias="$ref"
    )


class Group(scim.Resource[Any]):
    """A group of staff, which an officer can have mapped to a role and to wards."""

    __schema__ = scim.Group.__schema__

    display_name: Annotated[str | None, Uniqueness.server, Required.true] = None
    members: list[Member] | None = None


PROVIDER = scim.ScimProvider(
    [User, Group],
    config=scim.ServiceProviderConfig(
        patch=scim.Patch(supported=True),
        filter=scim.Filter(supported=True, max_results=LARGEST_PAGE),
        bulk=scim.Bulk(supported=False, max_operations=0, max_payload_size=0),
        change_password=scim.ChangePassword(supported=False),
        sort=scim.Sort(supported=False),
        etag=scim.ETag(supported=False),
        authentication_schemes=[
            scim.AuthenticationScheme(
                type=scim.AuthenticationScheme.Type.oauthbearertoken,
                name="Bearer token",
                description="The token of an account that may administer, from `wardkey scim add`.",
            )
        ],
    ),
    # Entra and Okta send attributes that were not asked for. Entra removes a member by value, and replaces
    # `emails[type eq "work"].value` where there is none yet.
    policy=scim.ScimPolicy(
        unknown=scim.ScimPolicy.Unknown.ignore,
        remove_value_as_filter=scim.ScimPolicy.RemoveValue.apply,
        unmatched_path_filter=scim.ScimPolicy.UnmatchedPathFilter.create,
    ),
)


def profile_of(user: User) -> models.Profile:
    """Raises `AccountError`."""
    if len(user.model_dump_json()) > _LARGEST_USER:
        raise AccountError(f"a user's attributes have at most {_LARGEST_USER:,} characters in all")
    name = user.name or scim.Name()
    full_name = user.display_name or name.formatted or f"{name.given_name or ''} {name.family_name or ''}"
    emails = sorted(user.emails or (), key=lambda one: (not one.primary, (one.type or "").lower() != "work"))
    email = (emails[0].value or "").strip() if emails else ""
    attributes = {key: value for key, value in user.model_dump().items() if key in ("name", "displayName", "emails")}
    return models.Profile(
        username=user.user_name or "",
        name=tidy_name(full_name),
        email=email if contacts.is_address(email) else "",
        active=user.active,
        external_id=external_id_of(user),
        attributes=attributes,
    )


def external_id_of(resource: User | Group) -> str | None:
    if len(resource.external_id or "") > _LONGEST_EXTERNAL_ID:
        raise AccountError(f"an externalId has at most {_LONGEST_EXTERNAL_ID:,} characters")
    return resource.external_id


def user_of(shown: PersonView) -> User:
    profile = shown.profile
    own = {"id": shown.id, "userName": profile.username, "active": profile.active, "externalId": profile.external_id}
    return User.model_validate(profile.attributes | own | {"meta": _meta("User", shown.created, shown.modified)})


def group_of(group: models.Group, members: list[str]) -> Group:
    return Group(
        id=group.id,
        external_id=group.external_id,
        display_name=group.name,
        members=[Member.model_validate({"value": one, "$ref": f"Users/{one}"}) for one in members] or None,
        meta=_meta("Group", group.created, group.modified),
    )


def _meta(resource_type: str, *times: int | None) -> scim.Meta:
    created, modified = (datetime.fromtimestamp(time / 1000, UTC) if time else None for time in times)
    return scim.Meta(resource_type=resource_type, created=created, last_modified=modified)
