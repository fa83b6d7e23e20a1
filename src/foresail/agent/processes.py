"""What only a container's processes tell: its traffic, and without eBPF its waits."""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from foresail.agent.cgroups import CONTAINER
from foresail.agent.files import entries, inode, text, traffic


class Processes:
    """Reads the node's /proc. A cgroup's own list would hide those outside the agent's PID namespace."""

    def __init__(self, root: Path) -> None:
        self._proc = str(root / "proc")
        self._owners: dict[tuple[str, int], tuple[str, bool]] = {}

    def by_container(self) -> dict[str, list[str]]:
        """The folders of each container's processes."""
        earlier, self._owners, found = self._owners, {}, defaultdict(list)
        for entry in entries(self._proc):
            if not entry.name.isdecimal():
                continue
            key = entry.name, entry.inode()  # a reused PID has a new inode
            owner, settled = earlier.get(key, ("", False))
            if not settled:
                match = CONTAINER.search(text(f"{entry.path}/cgroup"))
                # A runtime starts a process first and moves it afterwards, so each gets a second look.
                owner, settled = match[1] if match else "", key in earlier
            self._owners[key] = owner, settled
            found[owner].append(entry.path)
        return found

    def traffic(self, processes: Iterable[str]) -> tuple[int, int] | tuple[None, None]:
        """Bytes received and transmitted. On the node's own network, a container's part is unknown."""
        for process in processes:
            if inode(f"{process}/net/dev") == inode(f"{self._proc}/1/net/dev"):
                break
            if interfaces := traffic(f"{process}/net/dev"):
                outward = [pair for name, pair in interfaces.items() if name != "lo"]
                return sum(pair[0] for pair in outward), sum(pair[1] for pair in outward)
        return None, None


class Schedstat:
    """One container's waits, summed over its threads. The totals do not fall when a thread ends."""

    def __init__(self) -> None:
        self._threads: dict[str, tuple[int, int]] = {}
        self._nanoseconds = self._timeslices = 0

    def read(self, processes: Iterable[str]) -> tuple[float, int] | tuple[None, None]:
        """The seconds waited, and the times that a thread was given a CPU."""
        earlier, self._threads = self._threads, {}
        for thread in (thread for process in processes for thread in entries(f"{process}/task")):
            if len(fields := text(f"{thread.path}/schedstat").split()) != 3:
                continue
            waited, slices = self._threads[thread.name] = int(fields[1]), int(fields[2])
            waited_before, slices_before = earlier.get(thread.name, (0, 0))
            reused = waited < waited_before or slices < slices_before
            self._nanoseconds += waited if reused else waited - waited_before
            self._timeslices += slices if reused else slices - slices_before
        return (self._nanoseconds / 1e9, self._timeslices) if self._timeslices else (None, None)
