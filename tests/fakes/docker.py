"""A Swarm manager in memory: services, configs and versions, and tasks that start at once on one node."""

import json
import threading

from fakes.server import Fake, RefusalError

_LONG_AGO = "2020-01-01T00:00:00Z"
_NODE = {
    "ID": "node",
    "UpdatedAt": _LONG_AGO,
    "Spec": {"Availability": "active", "Role": "manager"},
    "Status": {"State": "ready"},
    "Description": {"Hostname": "node", "Resources": {"NanoCPUs": 64 * 10**9, "MemoryBytes": 2**38}},
}


class FakeSwarm(Fake):
    def __init__(self):
        super().__init__()
        self.address = self.url.replace("http", "tcp")
        self.stored, self._version, self._lock = {"services": {}, "configs": {}}, 0, threading.Lock()

    def answer(self, method, path, query, body):
        if path == "/_ping":
            return {}
        kind, *rest = path.split("/")[2:]
        if kind == "info":
            return {"Swarm": {"ControlAvailable": True, "NodeID": "node", "Cluster": {"ID": "fake"}}}
        with self._lock:
            if not rest:
                return self._list(kind, json.loads(query.get("filters", "{}")))
            if rest == ["create"]:
                return self._create(kind, json.loads(body))
            thing = self._find(kind, rest[0])
            if method == "DELETE":
                del self.stored[kind][thing["ID"]]
            elif method == "POST":
                if int(query["version"]) != thing["Version"]["Index"]:
                    raise RefusalError(500, "rpc error: code = Unknown desc = update out of sequence")
                self._put(kind, thing | {"PreviousSpec": thing["Spec"]}, json.loads(body))
            return thing

    def _list(self, kind, filters):
        if kind == "nodes":
            return [] if "node.label" in filters else [_NODE]
        if kind == "tasks":
            return [
                task
                for key in filters.get("service", self.stored["services"])
                for task in _tasks(self._find("services", key))
            ]
        labels = {tuple(pair.split("=")) for pair in filters.get("label", ())}
        return [
            thing
            for thing in self.stored.get(kind, {}).values()
            if labels <= (thing["Spec"].get("Labels") or {}).items()
            and thing["Spec"]["Name"].startswith(tuple(filters.get("name", [""])))
        ]

    def _create(self, kind, spec):
        if any(thing["Spec"]["Name"] == spec["Name"] for thing in self.stored[kind].values()):
            raise RefusalError(409, "name conflicts with an existing object")
        return self._put(kind, {"ID": f"id{self._version}", "CreatedAt": _LONG_AGO}, spec)

    def _put(self, kind, thing, spec):
        self._version += 1
        thing = thing | {"Spec": spec, "Version": {"Index": self._version}, "UpdatedAt": _LONG_AGO}
        self.stored[kind][thing["ID"]] = thing
        return thing

    def _find(self, kind, key):
        for thing in self.stored.get(kind, {}).values():
            if key in (thing["ID"], thing["Spec"]["Name"]):
                return thing
        raise RefusalError(404, f"{key} not found")


def _tasks(service):
    return [
        {
            "ID": f"{service['ID']}.{slot}",
            "ServiceID": service["ID"],
            "NodeID": "node",
            "Slot": slot,
            "CreatedAt": _LONG_AGO,
            "DesiredState": "running",
            "Status": {"State": "running", "Timestamp": _LONG_AGO},
            "Spec": service["Spec"]["TaskTemplate"],
        }
        for slot in range(1, service["Spec"]["Mode"]["Replicated"]["Replicas"] + 1)
    ]
