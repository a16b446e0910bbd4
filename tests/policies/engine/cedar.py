"""The decision of docs/reference/policy.md in Cedar. It reads the engine's data types and calls none of its logic.

Where the engine walks a consent's tree, this has one `forbid` for each deny, and leaves "deny wins" to Cedar.
"""

import json

import cedarpy

RANKS = {"U": 0, "L": 1, "M": 2, "N": 3, "R": 4, "V": 5}
PARENTS = {"BTG": "TREAT", "ETREAT": "TREAT", "STATISTICS": "HRESCH", "TRAINING": "HRESCH"}
EMERGENCY = 'context.purpose == Purpose::"BTG"'


def _all(*conditions):
    return "(" + (" && ".join(conditions) or "true") + ")"


def _any(conditions):
    return "(" + (" || ".join(conditions) or "false") + ")"


def _in(value, entity_type, names):
    return f"{value} in [{', '.join(f'{entity_type}::{json.dumps(name)}' for name in sorted(names))}]"


def _in_force(provision):
    start, end = provision.start, provision.end
    return _all(*[f"context.time >= {start}"] * (start is not None), *[f"context.time < {end}"] * (end is not None))


def _addresses(provision):
    limits = [
        provision.recipients and _in("principal", "Handle", provision.recipients),
        provision.purposes and _in("context.purpose", "Purpose", provision.purposes),
        provision.actions and _in("action", "Action", provision.actions),
    ]
    return _all(_in_force(provision), *filter(None, limits))


def _label_matches(provision):
    direction = "<=" if provision.effect == "permit" else ">="
    return _any(
        f"context.rank {direction} {RANKS[label]}" if label in RANKS else f'context.label == "{label}"'
        for label in provision.labels
    )


def _covers(provision):
    limits = [
        provision.selector and f'context.matched.contains("{provision.selector}")',
        provision.labels and _label_matches(provision),
    ]
    data = _all(*filter(None, limits))
    return _any([data, 'context.kind == "identity"']) if provision.effect == "permit" else data


def _applies(provision):
    return _all(_addresses(provision), _covers(provision))


def _extended(root):
    """A permit nested in a root permit names this record as more data."""
    more = [one for one in root.exceptions if one.effect == "permit" and (one.labels or one.selector)]
    return _any(map(_applies, more if root.effect == "permit" else []))


def _paths(provision, above=()):
    yield (path := (*above, provision))
    for exception in provision.exceptions:
        yield from _paths(exception, path)


def _reached(path):
    root, *nested = path
    return _all(_addresses(root), _any([_covers(root), _extended(root)]), *map(_applies, nested))


def _applying(path):
    return _all(_reached(path), _covers(path[-1]))


def _refusals(root):
    """Each way in which the consent denies, as a path and a condition."""
    for path in _paths(root):
        if path[-1].effect == "deny":
            yield path, _all(_reached(path), "!" + _any(map(_applies, path[-1].exceptions)))
    if root.effect == "permit":
        yield (root,), _all(_addresses(root), "!" + _covers(root), "!" + _extended(root))


def _permits(roots):
    return [path for root in roots for path in _paths(root) if path[-1].effect == "permit"]


def _guests(roots):
    """Two conditions: these consents say who may break the glass, and the one who asks is among those."""
    paths = [path for path in _permits(roots) if "BTG" in path[-1].purposes and path[-1].recipients]
    return _any(_all(*map(_in_force, path)) for path in paths), _any(map(_applying, paths))


def _roles_with(policy, quality):
    return _any(f'principal in Handle::"role:{name}"' for name, role in policy.roles.items() if quality(role))


def _restrictions(policy, roots):
    anyone_says, anyone_invites = _guests(roots)
    for root in roots:
        says, invites = _guests([root])
        barred = f"(if {says} then !{invites} else ({anyone_says} && !{anyone_invites}))"
        for path, refused in _refusals(root):
            about_emergencies = any("BTG" in one.purposes for one in path)
            yield refused if about_emergencies else _all(refused, _any([f"!({EMERGENCY})", barred]))
    if policy.research == "opt-in":
        naming = (path for path in _permits(roots) if path[-1].purposes)
        yield _all('context.purpose in Purpose::"HRESCH"', "!" + _any(map(_reached, naming)))
    sensitive = (path for path in _permits(roots) if path[-1].labels - {"U", "L", "M", "N"})
    opened = _any(_all(_applying(path), _label_matches(path[-1])) for path in sensitive)
    guarded = _roles_with(policy, lambda role: role.sensitive == "by-consent")
    yield _all(guarded, "context.rank >= 4", f"!({EMERGENCY})", f"!{opened}")


def _grants(policy):
    for name, role in policy.roles.items():
        for rule in role.rules:
            scope = _all(
                f'principal in Handle::"role:{name}"',
                _any(f'action == Action::"{action}"' for action in rule.actions),
                _any(f'context.kind == "{kind}"' for kind in rule.kinds),
                *['context.matched.contains("addressed")'] * rule.addressed,
            )
            tied = {tie: f'context.ties.contains("{tie}")' for tie in rule.ties}
            standing = _any(f'context.purpose == Purpose::"{purpose}"' for purpose in role.purposes)
            yield _all(scope, standing, _any(tied[tie] for tie in rule.ties - {"emergency"}))
            if "break-glass" in role.powers:
                yield _all(scope, EMERGENCY, 'context.ties.contains("emergency")', _any(tied.values()))


def translate(policy, consents):
    above = _all(_roles_with(policy, lambda role: role.above_consent), 'action != Action::"aggregate"')
    exempt = _any([above, 'context.ties.contains("self")', 'context.kind == "consent"', 'action == Action::"identify"'])
    restrictions = _restrictions(policy, [root for _, root in consents])
    permits = [f"permit(principal, action, resource) when {{ {one} }};" for one in _grants(policy)]
    forbids = [f"forbid(principal, action, resource) when {{ {one} }} unless {{ {exempt} }};" for one in restrictions]
    return "\n".join(permits + forbids)


def _entity(entity_type, name, parent_type, parents):
    parents = [{"type": parent_type, "id": parent} for parent in parents]
    return {"uid": {"type": entity_type, "id": name}, "attrs": {}, "parents": parents}


def allowed(policy, consents, questions):
    """Cedar's answer to each (time, request, record)."""
    entities = [_entity("Purpose", child, "Purpose", [parent]) for child, parent in PARENTS.items()]
    queries = []
    for number, (time, request, record) in enumerate(questions):
        entities.append(_entity("User", str(number), "Handle", request.handles))
        role = policy.roles.get(request.role)
        also_as_normal = record.kind == "allergy" and role is not None and role.clinical
        for label in [record.label, *["N"] * also_as_normal]:
            context = {
                "time": time, "purpose": {"__entity": {"type": "Purpose", "id": request.purpose}},
                "ties": sorted(request.ties), "kind": record.kind, "label": label, "rank": RANKS.get(label, RANKS["R"]),
                "matched": sorted(record.matched),
            }  # fmt: skip
            query = {"principal": f'User::"{number}"', "action": f'Action::"{request.action}"', "resource": 'Chart::""'}
            queries.append((number, query | {"context": context}))
    results = cedarpy.is_authorized_batch([query for _, query in queries], translate(policy, consents), entities)
    answers = [False] * len(questions)
    for (number, _), result in zip(queries, results, strict=True):
        assert not result.diagnostics.errors  # Cedar skips a forbid that errors
        answers[number] |= result.allowed
    return answers
