"""Seeds, installs, rolls back and replaces one asset's models."""

import logging
import time
import weakref
from functools import cached_property, partial

from edge.assets.asset import Asset
from edge.assets.installed import (
    DamagedListError,
    Installed,
    InstalledModel,
    ModelFolder,
    recovered,
)
from edge.assets.probe import crash_at_start, probe
from edge.basics.loop import Loop
from edge.bundles.bundle import Bundle, bundle_id, open_bundle, read_bundle_bytes
from edge.config.gateway import Config
from edge.engine.runners import Role
from edge.errors import ValvewatchError
from edge.models.crashes import named_call
from edge.models.families import load_model
from edge.models.protocol import Model

log = logging.getLogger(__name__)

_MAX_FAILURES = 3  # after these a model is given up although nothing can replace it


class ModelLoader:
    """Assets that run the same bundle share one loaded model."""

    def __init__(self, trusted_keys: tuple[str, ...]) -> None:
        self.trusted_keys = trusted_keys
        self._loaded: weakref.WeakValueDictionary[str, Model] = weakref.WeakValueDictionary()
        self._crashes: dict[str, str | None] = {}

    def load(self, data: bytes) -> Model:
        model = self._loaded.get(bundle_id(data))
        if model is None:
            model = load_model(open_bundle(data, self.trusted_keys))
            model.bundle.archive.close()  # which frees the file's bytes
            self._loaded[model.bundle.id] = model
        return model

    def crash_of_seed(self, data: bytes) -> str | None:
        """Tried once for all assets. A seed that passes is stored, and is then a seed no more."""
        if (id_ := bundle_id(data)) not in self._crashes:
            self._crashes[id_] = crash_at_start(data, self.trusted_keys)
        return self._crashes[id_]

    def forget(self, id_: str) -> None:
        self._loaded.pop(id_, None)


class Candidate:
    """A bundle on its way in. However many assets it is for, it is verified and tested once."""

    def __init__(self, data: bytes, loader: ModelLoader) -> None:
        self.data, self._loader = data, loader
        self._failure: str | None = None

    @cached_property
    def bundle(self) -> Bundle:
        return open_bundle(self.data, self._loader.trusted_keys)

    @cached_property
    def model(self) -> Model:
        if self._failure is None:
            try:
                probe(self.data, self._loader.trusted_keys)
                return self._loader.load(self.data)
            except ValvewatchError as error:
                self._failure = str(error)
        raise ValvewatchError(self._failure)


class Lifecycle:
    """One thread calls this at a time."""

    def __init__(self, asset: Asset, config: Config, loader: ModelLoader, loop: Loop) -> None:
        self.asset, self._loader, self._loop = asset, loader, loop
        self._folder = ModelFolder(config.state_dir / "models" / asset.name)
        self._running: dict[Role, InstalledModel | None] = {"live": None, "shadow": None}
        self._seed_note = ""
        ran = {role: asset.engine.saved_state.text(f"model/{role}") for role in self._running}
        self._journaled = {role: id_ or "" for role, id_ in ran.items()}
        self._list_problem: str | None = None
        self._seed_problem: str | None = None
        self._installed = self._read_list(ran["live"], ran["shadow"])

    @property
    def origin(self) -> str:
        slot = self._running["live"]
        origin = slot.origin if slot else self.asset.engine.model_problem or "no model is installed"
        return origin + self._seed_note

    @property
    def previous(self) -> str | None:
        ids, live = [slot.id for slot in self._installed.models], self._running["live"]
        earlier = ids[ids.index(live.id) + 1 :] if live and live.id in ids else []
        return earlier[0] if earlier else None

    def start(self, crashed: str | None = None, write: bool = True) -> None:
        """Run the newest installed model that works, or the config's `bundle` if there is none."""
        if crashed:
            self._record_failure(crashed, "it crashed the gateway")
        if not (self._installed.models or self._installed.given_up):
            self._seed(write)
        if self._running["live"] is None:
            self._run_best()
        if shadow := self._installed.shadow:
            try:
                self._switch("shadow", shadow, self._load(shadow))
            except (ValvewatchError, OSError) as error:
                log.warning("%s: the shadow model does not load: %s", self.asset.name, error)
        self._note_seed()

    def install(self, candidate: Candidate, shadow: bool, force: bool, by: str) -> str:
        bundle = candidate.bundle
        if bundle.manifest.comparison == "worse" and not (force or shadow):
            raise ValvewatchError(
                "it compared worse than the model that it was retrained from; "
                "watch it with --shadow, or pass --force"
            )
        model = candidate.model
        self._loop.call(partial(self.asset.engine.input.check, model))
        self._folder.keep(bundle.id, candidate.data)
        slot = InstalledModel(id=bundle.id, origin="installed", by=by)
        if shadow:
            self._commit(self._installed.model_copy(update={"shadow": slot}))
            self._switch("shadow", slot, model)
            return f"{self.asset.name} runs model {slot.id} as a shadow"
        self._commit(self._installed.promoting(slot))
        return self._go_live(slot, model)

    def rollback(self, shadow: bool, by: str) -> str:
        if shadow:
            if self._installed.shadow is None:
                raise ValvewatchError(f"{self.asset.name} has no shadow model")
            self._commit(self._installed.model_copy(update={"shadow": None}))
            self._switch("shadow", None, None)
            return f"{self.asset.name} no longer runs a shadow"
        live, previous = self._running["live"], self.previous
        if live is None or previous is None:
            raise ValvewatchError(f"{self.asset.name} has no earlier model to roll back to")
        slot = InstalledModel(id=previous, origin=f"rolled back from {live.id}", by=by)
        model = self._load(slot)
        models = self._installed.models
        earlier = models[[s.id for s in models].index(previous) + 1 :]
        self._commit(self._installed.model_copy(update={"models": (slot, *earlier)}))
        return self._go_live(slot, model)

    def fail(self, role: Role, id_: str, cause: str) -> None:
        """Replace a model that failed on live input."""
        slot = self._running[role]
        if slot is None or slot.id != id_:
            return
        self._record_failure(id_, cause)
        if role == "shadow":
            self._switch("shadow", None, None)
        else:
            self._run_best()

    def _read_list(self, live: str | None, shadow: str | None) -> Installed:
        try:
            installed = self._folder.read()
            if installed.models or installed.given_up or not live or live == self._seed_id():
                return installed
            self._list_problem = f"the list of installed models has lost model {live}"
        except DamagedListError as error:
            self._list_problem = str(error)
        log.error("%s: %s", self.asset.name, self._list_problem)
        return recovered(self._list_problem, self._folder.ids(), live, shadow, self._seed_id())

    def _seed_id(self) -> str | None:
        path = self.asset.config.bundle
        return bundle_id(read_bundle_bytes(path)) if path and path.is_file() else None

    def _record_failure(self, id_: str, cause: str) -> None:
        self._loader.forget(id_)
        installed = self._installed
        problem = f"model {id_} failed ({cause})"
        log.error("%s: %s", self.asset.name, problem)
        if installed.shadow and installed.shadow.id == id_:
            installed = installed.model_copy(update={"shadow": None})
        if failed := next((slot for slot in installed.models if slot.id == id_), None):
            others = tuple(slot for slot in installed.models if slot.id != id_)
            installed = installed.model_copy(update={"models": others})
            if installed.models:
                fallback = InstalledModel(
                    id=installed.models[0].id, origin=f"fell back: {problem}", is_fallback=True
                )
                installed = installed.promoting(fallback)
            elif failed.failures + 1 < _MAX_FAILURES:
                installed = installed.promoting(
                    failed.model_copy(update={"failures": failed.failures + 1})
                )
            else:
                installed = installed.model_copy(update={"given_up": problem})
        before, self._installed = self._installed, installed
        try:
            self._folder.write(installed, before)
        except OSError as error:
            log.error("%s: the fallback will not survive a restart: %s", self.asset.name, error)

    def _run_best(self) -> None:
        problem = self._installed.given_up
        for slot in self._installed.models:
            try:
                model = self._load(slot)
            except (ValvewatchError, OSError) as error:
                # Left in the list: a key that is trusted again brings it back.
                problem = problem or f"model {slot.id} does not load: {error}"
                log.error("%s: model %s does not load: %s", self.asset.name, slot.id, error)
                continue
            if problem:
                slot = InstalledModel(id=slot.id, origin=f"fell back: {problem}", is_fallback=True)
            self.asset.engine.model_problem = slot.origin if slot.is_fallback else None
            self._switch("live", slot, model)
            return
        self.asset.engine.model_problem = problem or self._seed_problem or self._list_problem
        self._switch("live", None, None)

    def _seed(self, write: bool) -> None:
        if (path := self.asset.config.bundle) is None:
            return
        data = read_bundle_bytes(path)
        if crash := self._loader.crash_of_seed(data):  # the other assets must still run
            self._seed_problem = f"{path.name} does not run here: {crash}"
            return
        try:
            model = self._loader.load(data)
            self.asset.engine.input.check(model, strict=False)
        except ValvewatchError as error:
            raise ValvewatchError(f"{path}: {error}") from error
        slot = InstalledModel(id=model.bundle.id, origin=f"seeded from {path.name}")
        if self._list_problem:  # and no bundle is left on disk
            origin = self.asset.engine.model_problem = f"{slot.origin}, since {self._list_problem}"
            slot = InstalledModel(id=slot.id, origin=origin, is_fallback=True)
        before, self._installed = self._installed, self._installed.promoting(slot)
        try:
            if write:
                self._folder.keep(slot.id, data)
                self._folder.write(self._installed, before)
        except OSError as error:  # a full disk must not stop the diagnosis
            log.error("%s: the model cannot be stored: %s", self.asset.name, error)
        self._switch("live", slot, model)

    def _note_seed(self) -> None:
        path, live = self.asset.config.bundle, self._running["live"]
        self._seed_note = ""
        if path and live and self._seed_id() not in (None, live.id):
            self._seed_note = f"; it differs from the config's {path.name}, which only seeds"

    def _load(self, slot: InstalledModel) -> Model:
        data = read_bundle_bytes(self._folder.path(slot.id))
        model = named_call(self.asset.name, slot.id)(self._loader.load, data)
        self._loop.call(partial(self.asset.engine.input.check, model, strict=False))
        return model

    def _commit(self, installed: Installed) -> None:
        self._folder.write(installed, self._installed)
        self._installed = installed

    def _go_live(self, slot: InstalledModel, model: Model) -> str:
        self.asset.engine.model_problem = self._list_problem = self._seed_problem = None
        self._switch("live", slot, model)
        if self._installed.shadow is None:
            self._switch("shadow", None, None)
        self._note_seed()
        return f"{self.asset.name} runs model {slot.id}"

    def _switch(self, role: Role, slot: InstalledModel | None, model: Model | None) -> None:
        def switch() -> None:
            self.asset.use(role, model)
            # Compared with the journal, so that a change is still recorded after a crash.
            if (id_ := slot.id if slot else "") != self._journaled[role]:
                self._journaled[role] = id_
                self.asset.reporter.event(
                    f"model/{role}",
                    id_,
                    time.monotonic(),
                    event="model" if role == "live" else "shadow",
                    detail=slot.origin if slot else self.asset.engine.model_problem or "removed",
                    model=id_ or None,
                    signer=model.bundle.signer if model else None,
                    by=slot.by if slot else None,
                )

        self._running[role] = slot
        self._loop.call(switch)
