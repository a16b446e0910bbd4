"""What scim2-server asks of a storage, answered for one request of one provisioner."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from django.db.models import QuerySet
from scim2_models import Resource, ResourceType, ResponseParameters, ScimFilter, SearchRequest
from scim2_models.path import CompareOperator, Comparison
from scim2_server.storage import ScimStorage, SearchPage

from ehr.administration.provisioning import groups, models, people
from ehr.administration.provisioning.people import NoSuchRecord, PersonView
from policies.actors import Actor
from wardkey.scim import resources
from wardkey.scim.resources import LARGEST_PAGE, Group, User

_Load = Callable[[Sequence[Any]], Sequence[Resource[Any]]]


class Storage(ScimStorage):
    def __init__(self, actor: Actor) -> None:
        self._by = actor
        # What has been read, from which the library works out a PUT or a PATCH:
        self._users: dict[str, PersonView] = {}
        self._members: dict[str, set[str]] = {}

    def get(
        self,
        resource_type: ResourceType,
        resource_id: str,
        *,
        response_parameters: ResponseParameters[Any] | None = None,
    ) -> Resource[Any]:
        rows, load = self._source(resource_type, None, response_parameters)
        if found := load(list(rows.filter(id=resource_id)) if resource_id.isalnum() else []):
            return found[0]
        raise NoSuchRecord

    def search(
        self, resource_types: list[ResourceType], search_request: SearchRequest[Any], *, position: Any = None
    ) -> SearchPage:
        """Users come before groups, and each in order of id."""
        start, wanted = search_request.start_index_0 or 0, search_request.filter
        stop, page, total = start + (search_request.count or 0), list[Resource[Any]](), 0
        for resource_type in resource_types:
            rows, load = self._source(resource_type, wanted, search_request)
            if wanted is None:
                count = rows.count()
                page += load(list(rows[min(max(start - total, 0), count) : min(max(stop - total, 0), count)]))
                total += count
                continue
            for resource in filter(wanted.match, _in_batches(rows, load)):
                page += [resource] if start <= total < stop else []
                total += 1
        return SearchPage(total, page)

    def create(self, resource_type: ResourceType, resource: Resource[Any]) -> Resource[Any]:
        if isinstance(resource, User):
            return self.get(resource_type, people.add(by=self._by, profile=resources.profile_of(resource)))
        assert isinstance(resource, Group)
        name, external_id = _names(resource)
        added = groups.add(by=self._by, name=name, external_id=external_id, members=_members(resource))
        return self.get(resource_type, added)

    def update(
        self, resource_type: ResourceType, resource: Resource[Any], *, expected_version: str | None = None
    ) -> Resource[Any]:
        assert resource.id
        if isinstance(resource, Group):
            before, after = self._members[resource.id], _members(resource)
            joining, leaving = after - before, before - after
            groups.change(by=self._by, group=resource.id, joining=joining, leaving=leaving, names=_names(resource))
        else:
            assert isinstance(resource, User)
            people.change(by=self._by, read=self._users[resource.id], profile=resources.profile_of(resource))
        return self.get(resource_type, resource.id)

    def change_members(self, group: str, *, joining: set[str], leaving: set[str]) -> None:
        groups.change(by=self._by, group=group, joining=joining, leaving=leaving)

    def delete(self, resource_type: ResourceType, resource_id: str, *, expected_version: str | None = None) -> None:
        if resource_type.name == "User":
            people.remove(by=self._by, account=resource_id)
        else:
            groups.remove(by=self._by, group=resource_id)

    def _source(
        self, resource_type: ResourceType, wanted: ScimFilter[Any] | None, asked: ResponseParameters[Any] | None
    ) -> tuple[QuerySet[Any], _Load]:
        """The rows that may match, found by an index for the filters that directories send, and how to load them."""
        attribute, value = _equality(wanted)
        if resource_type.name == "User":
            narrow = {"username": people.named, "externalid": people.with_external_id}.get(attribute)
            return narrow(self._by, value) if narrow else people.visible(self._by), self._load_users
        rows = groups.visible(self._by)
        if attribute == "displayname":
            rows = rows.filter(name_index=models.index_of(value))
        excluded = {str(path).lower() for path in (asked and asked.excluded_attributes) or ()}
        if "members" in excluded and "members" not in str(wanted).lower():
            return rows, lambda found: [resources.group_of(one, []) for one in found]
        return rows, self._load_groups

    def _load_users(self, accounts: Sequence[Any]) -> list[User]:
        self._users = {one.id: one for one in people.show(self._by, accounts)}
        return [resources.user_of(one) for one in self._users.values()]

    def _load_groups(self, found: Sequence[models.Group]) -> list[Group]:
        members = groups.members_of(found)
        self._members = {one.id: set(members[one.id]) for one in found}
        return [resources.group_of(one, members[one.id]) for one in found]


def _in_batches(rows: QuerySet[Any], load: _Load) -> Iterator[Resource[Any]]:
    last = ""
    while batch := list(rows.filter(id__gt=last)[:LARGEST_PAGE]):
        yield from load(batch)
        last = batch[-1].id


def _equality(wanted: ScimFilter[Any] | None) -> tuple[str, str]:
    """The attribute and the text of a filter such as `userName eq "ada"`, and otherwise two empty strings."""
    match wanted.ast if wanted else None:
        case Comparison(attr_path=path, op=CompareOperator.eq, value=str(value)) if value.isprintable():
            return str(path).lower(), value
    return "", ""


def _members(group: Group) -> set[str]:
    return {one.value or "" for one in group.members or ()}


def _names(group: Group) -> groups.Names:
    return group.display_name or "", resources.external_id_of(group)
