"""Finding which of a set of resources a reference means, by FHIR R4's rules for a Bundle.

The API and the import both use it, so that a bundle is linked, and therefore labelled, alike in both.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ehr.fhir.codec import Resource
from ehr.fhir.references import address_of, identifiers_of, names_of, references_in, target_of


class Candidate(NamedTuple):
    resource: Resource
    stored_as: str  # Type/key, which a reference to it comes to mean
    id: str  # as its sender knows it
    url: str = ""  # its fullUrl


class Resolver:
    def __init__(self, candidates: Iterable[Candidate]) -> None:
        self._by_url: dict[str, str] = {}
        self._by_name: dict[str, set[str]] = defaultdict(set)
        for resource, stored_as, id_, url in candidates:
            if url:
                self._by_url[address_of(url)] = stored_as
            for name in names_of(resource["resourceType"], id_, url, identifiers_of(resource)):
                self._by_name[name].add(stored_as)

    def matches(self, reference: str, cited_from: str = "") -> set[str]:
        """`cited_from` is the fullUrl of the citing entry. A fullUrl decides before an id or an identifier does."""
        if found := self._by_url.get(address_of(reference, cited_from)):
            return {found}
        for name in target_of(reference).names:
            if name in self._by_name:
                return self._by_name[name]
        return set()


class Neighbours(Mapping[str, str]):
    """The Type/key that each reference of one entry means, in the first scope where it matches anything.

    A reference is resolved when it is asked for, which saves a walk over the resource.
    """

    def __init__(self, resource: Resource, url: str, scopes: Sequence[Resolver]) -> None:
        self._resource, self._url, self._scopes = resource, url, scopes

    def __getitem__(self, reference: str) -> str:
        for scope in self._scopes if reference and reference[0] != "#" else ():
            if matches := scope.matches(reference, self._url):
                if len(matches) == 1:
                    return next(iter(matches))
                break
        raise KeyError(reference)

    def __iter__(self) -> Iterator[str]:
        return iter({key: None for _, key in references_in(self._resource) if key in self})

    def __len__(self) -> int:
        return sum(1 for _ in self)
