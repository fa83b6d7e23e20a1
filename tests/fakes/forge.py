"""A local Git remote with a checkout, and a stand-in for `gh` that keeps its pull requests in a file."""

import json
import os
import subprocess
import sys
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples/weekly-review"


class Forge:
    def __init__(self, folder, files):
        self.folder, self.remote, self.checkout = folder, folder / "remote.git", folder / "checkout"
        (folder / "bin").mkdir()
        (folder / "bin/gh").write_text(f'#!/bin/sh\nexec "{sys.executable}" -I "{__file__}" "$@"\n')
        (folder / "bin/gh").chmod(0o755)
        (folder / "pulls.json").write_text("[]")
        self.environment = os.environ | {
            "PATH": os.pathsep.join(
                [str(folder / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
            ),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "PULLS": str(folder / "pulls.json"),
        }
        self.checkout.mkdir()
        self.git("init", "--bare", "--initial-branch=main", self.remote)
        self.git("clone", self.remote, ".")
        self.push(files)

    @property
    def pulls(self):
        return json.loads((self.folder / "pulls.json").read_text())

    def run(self, *command, **variables):
        environment = self.environment | variables
        return subprocess.run(command, cwd=self.checkout, env=environment, capture_output=True, text=True)

    def git(self, *arguments):
        done = self.run("git", "-c", "user.name=user", "-c", "user.email=user@example.com", *arguments)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def push(self, files):
        for name, text in files.items():
            (self.checkout / name).parent.mkdir(parents=True, exist_ok=True)
            (self.checkout / name).write_text(text)
            (self.checkout / name).chmod(0o755 if name.endswith(".sh") else 0o644)
        self.git("add", "--all")
        self.git("commit", "--message", "Change")
        self.git("push", "origin", "HEAD")

    def on_remote(self, *arguments):
        return self.git("--git-dir", self.remote, *arguments)


def _gh(_, verb, *arguments):
    path, options = Path(os.environ["PULLS"]), dict(zip(arguments[-2::-2], arguments[::-2], strict=False))
    pulls, text = json.loads(path.read_text()), {}
    if "--body-file" in options:
        text = {"title": options["--title"], "body": Path(options["--body-file"]).read_text()}
    if verb == "list":
        wanted = (options["--head"], options["--base"], options["--state"])
        found = [
            n for n, pull in enumerate(pulls, 1) if (pull["head"], pull["base"], pull["state"]) == wanted
        ]
        print(*found, sep="\n")
    elif verb == "create":
        pulls.append({"head": options["--head"], "base": options["--base"], "state": "open", **text})
    else:
        pulls[int(arguments[0]) - 1] |= {"edit": text, "close": {"state": "closed"}}[verb]
    path.write_text(json.dumps(pulls))


if __name__ == "__main__":
    _gh(*sys.argv[1:])
