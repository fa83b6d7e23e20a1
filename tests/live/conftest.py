"""Real services. Every test in this folder is marked `live`; lab/install.sh installs what they need."""

import os
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest
from live.lab import generated, services
from live.lab.controllers import Proxy, Room, Stepped


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if Path(__file__).parent in item.path.parents:
            item.add_marker(pytest.mark.live)


@pytest.fixture(autouse=True)
def _nothing_of_the_users(monkeypatch, tmp_path):
    """A test must never reach the cluster, or fill the cache, of whoever runs it."""
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-docker.sock")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("PATH", str(services.TOOLS), prepend=os.pathsep)


@pytest.fixture(scope="module")
def new_lab():
    """Makes labs for services of a module's own, such as `services.prometheus(new_lab(), [history])`."""
    with ExitStack() as labs:
        yield lambda: labs.enter_context(services.Lab())


@pytest.fixture(scope="module")
def url(new_lab, everything):
    """Of a Prometheus that holds the series of the module's own fixture `everything`."""
    url = services.prometheus(new_lab(), flags=generated.BACKFILL_FLAGS)
    generated.store(url, everything)
    return url


@pytest.fixture(scope="session")
def kubernetes():
    """A real control plane with three fake nodes of 4 cores and 16 GiB."""
    with services.Lab() as lab:
        yield services.kubernetes_with_fake_nodes(lab)


@pytest.fixture
def namespace(kubernetes):
    """A fresh namespace of the `kubernetes` cluster."""
    name = f"test-{uuid.uuid4().hex[:8]}"
    kubernetes.kubectl("create", "namespace", name)
    services.eventually(lambda: kubernetes.get("-n", name, "serviceaccounts")["items"])
    yield name
    kubernetes.kubectl("delete", "namespace", name, "--wait=false")


@pytest.fixture
def room(kubernetes, namespace):
    with Room(kubernetes, namespace) as room:
        yield room


@pytest.fixture
def proxy(kubernetes, tmp_path):
    with Proxy(kubernetes, tmp_path) as proxy:
        yield proxy


@pytest.fixture
def start(kubernetes, namespace, tmp_path):
    """Starts controllers in this process, which a test steps by hand."""

    def start(kubeconfig=kubernetes.kubeconfig, folder="state", **options):
        return controllers.enter_context(Stepped(kubeconfig, namespace, tmp_path / folder, **options))

    with ExitStack() as controllers:
        yield start


@pytest.fixture(scope="session")
def kubelets():
    """A control plane with two real nodes."""
    with services.Lab() as lab:
        yield services.kubernetes_with_real_nodes(lab, 2)


@pytest.fixture(scope="session")
def kubelets_prometheus(kubelets):
    """The URL of a Prometheus that scrapes the real nodes' cAdvisor every second."""
    return services.prometheus(kubelets.lab)


@pytest.fixture(scope="session")
def swarm():
    """A Swarm of three real engines."""
    with services.Lab() as lab:
        yield services.swarm(lab, 3)
