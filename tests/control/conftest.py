import pytest
from control.bench import Bench


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path / "state") as bench:
        bench.start()
        yield bench
