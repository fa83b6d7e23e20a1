"""What Argo CD's Applications and Flux's Kustomizations and HelmReleases deploy."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from foresail.config.editing import EditSettings
from foresail.files.trees import INSIDE, TreePath, at, items_at, text_at
from foresail.report.edits.checkout import SUFFIXES, Scratch
from foresail.report.edits.roots import InObject, ObjectKey, Root, in_file, unlisted
from foresail.report.edits.roots.helm import CHART, DEFAULTS, HelmRoot, Release, ValuesLayer, is_complete
from foresail.report.edits.roots.kustomize import Deployer, KustomizeRoot, kustomization_in
from foresail.report.edits.roots.unrendered import Running, UnrenderedRoot

GROUPS = {
    "Application": "argoproj.io",
    "Kustomization": "kustomize.toolkit.fluxcd.io",
    "HelmRelease": "helm.toolkit.fluxcd.io",
}


@dataclass(frozen=True)
class Deployers:
    """Builds the roots that deployers describe."""

    original: Scratch
    settings: EditSettings
    running: Running
    charts: Mapping[str, Path]
    """The charts at hand, by name."""

    def roots_of(self, holder: InObject) -> Iterator[Root]:
        tree, kind = holder.tree(self.original), holder.key.kind
        if not text_at(tree, "apiVersion").startswith(f"{GROUPS.get(kind)}/"):
            return
        if kind == "HelmRelease":
            yield self._helm_release(holder, tree)
        elif kind == "Kustomization":
            yield from self._kustomization(holder, tree)
        else:
            count = len(items_at(tree, "spec", "sources"))
            places: list[TreePath] = [("spec", "sources", place) for place in range(count)]
            for source in places or [("spec", "source")]:
                yield from self._application(holder, tree, source)

    def release(
        self,
        title: str,
        name: str,
        namespace: str,
        layers: list[ValuesLayer],
        chart: Path | None,
        parent: Root | None = None,
    ) -> Root:
        release = Release(name, "" if "${" in namespace else namespace, layers, self.settings.values_paths)
        if chart and is_complete(self.original, chart):
            return HelmRoot(self.original, title, release, chart, parent)
        # The values of a chart that only wraps others are the release's own.
        own = self.files(chart, [DEFAULTS]) if chart else []
        return UnrenderedRoot(
            self.original,
            title,
            release._replace(layers=[*dict.fromkeys(own + layers)]),
            self.running,
            parent,
        )

    def files(self, folder: Path, names: list[Any]) -> list[ValuesLayer]:
        checkout = self.original.checkout
        found = (checkout.find(folder, name) for name in names)
        return [ValuesLayer(in_file(checkout, file)) for file in found if file and file.is_file()]

    def chart(self, name: str) -> Path | None:
        """Find a chart by its name, or by its path from the top of the repository."""
        path = self._from_top(name) if name else None
        return self.charts.get(name) or (path if path and (path / CHART).exists() else None)

    def _from_top(self, path: str) -> Path | None:
        return self.original.checkout.find(self.original.checkout.top, path.lstrip("/") or ".")

    def _application(self, holder: InObject, tree: Any, source: TreePath) -> Iterator[Root]:
        title, namespace = f"Application {holder.key.name}", text_at(tree, "spec", "destination", "namespace")
        path, chart = text_at(tree, *source, "path"), text_at(tree, *source, "chart")
        folder, helm = self._from_top(path) if path else None, (*source, "helm")
        if chart or at(tree, *helm) or (folder and (folder / CHART).exists()):
            # Argo CD reads a chart at a path from Git, so its own values take effect without a new version.
            layers, top = self.files(folder, [DEFAULTS]) if folder else [], self.original.checkout.top
            for name in map(str, items_at(tree, *helm, "valueFiles")):
                if name.startswith(("$", "/")):
                    layers += self.files(top, [name.partition("/")[2]])
                elif folder:
                    layers += self.files(folder, [name])
            title = " ".join([title, *(getattr(layer.holder, "title", "") for layer in layers[-1:])])
            # Argo CD ignores `values` once there is a `valuesObject`.
            as_text = at(tree, *helm, "values") and not at(tree, *helm, "valuesObject")
            inline = ValuesLayer(holder, (*helm, "values", INSIDE) if as_text else (*helm, "valuesObject"))
            layers.append(inline)
            layers.append(ValuesLayer(holder, (*helm, "parameters"), parameters=True))
            name = text_at(tree, *helm, "releaseName") or holder.key.name
            found = self.chart(chart or path) or self.chart(Path(path).name)
            yield self.release(title, name, namespace, layers, found, holder.root)
        elif folder:
            options = (*source, "kustomize")
            stated = text_at(tree, *options, "namespace")
            kustomized = bool(kustomization_in(self.original.checkout, folder))
            deployer = Deployer(holder, options, folder, stated or namespace, bool(stated), kustomized)
            yield self._folder(title, deployer, deep=bool(at(tree, *source, "directory", "recurse")))

    def _kustomization(self, holder: InObject, tree: Any) -> Iterator[Root]:
        if folder := self._from_top(text_at(tree, "spec", "path")):
            namespace = text_at(tree, "spec", "targetNamespace")
            deployer = Deployer(holder, ("spec",), folder, namespace, bool(namespace), takes_patches=True)
            yield self._folder(f"Kustomization {holder.key.name}", deployer, deep=True)

    def _folder(self, title: str, deployer: Deployer, *, deep: bool) -> Root:
        title = f"{title} {self.original.checkout.title(deployer.folder)}"
        return KustomizeRoot(self.original, title, [*self._entries(deployer.folder, deep=deep)], deployer)

    def _entries(self, folder: Path, *, deep: bool) -> Iterator[Path]:
        """Yield what a folder deploys: its kustomization, or else its manifests."""
        checkout = self.original.checkout
        if not folder.is_dir() or kustomization_in(checkout, folder):
            yield folder
            return
        for entry in sorted(folder.iterdir()):
            if not (real := checkout.find(folder, entry.name)) or entry.name.startswith("."):
                continue
            if real.is_dir():
                if deep and not entry.is_symlink() and not (real / CHART).exists():
                    yield from self._entries(real, deep=deep)
            elif entry.suffix in SUFFIXES and any(unlisted(checkout.read(real).tree)):
                yield real

    def _helm_release(self, holder: InObject, tree: Any) -> Root:
        key, target = holder.key, text_at(tree, "spec", "targetNamespace")
        named = text_at(tree, "spec", "chart", "spec", "chart") or text_at(tree, "spec", "chartRef", "name")
        layers = self.files(
            self.original.checkout.top, items_at(tree, "spec", "chart", "spec", "valuesFiles")
        )
        for source in items_at(tree, "spec", "valuesFrom"):
            held = ObjectKey(text_at(source, "kind"), key.namespace, text_at(source, "name"))
            if held.kind == "ConfigMap" and held in holder.root.before and not at(source, "targetPath"):
                path = ("data", text_at(source, "valuesKey") or "values.yaml", INSIDE)
                layers.append(ValuesLayer(InObject(holder.root, held), path))
        layers.append(ValuesLayer(holder, ("spec", "values")))
        name = text_at(tree, "spec", "releaseName") or "-".join(filter(None, (target, key.name)))
        title = f"HelmRelease {key.name}"
        return self.release(title, name, target or key.namespace, layers, self.chart(named), holder.root)
