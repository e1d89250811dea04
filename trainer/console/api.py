"""What the page can ask. Each call is a method that takes one validated record."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated, Any, get_type_hints

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from pydantic import Field, ValidationError
from pydantic_core import to_json
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from edge.basics.records import Name, Record
from edge.bundles.bundle import read_bundle_bytes
from edge.domain.observations import InputType
from edge.errors import ValvewatchError, explain
from edge.field import commands as c
from trainer.console import labelling, transfers
from trainer.console.access import API_PREFIX
from trainer.console.baseline import choose_baseline, find_capture
from trainer.console.curves import Zoom
from trainer.console.jobs import Job, Jobs
from trainer.console.live import FleetMonitor
from trainer.console.model_store import ModelStore, ModelView
from trainer.console.ranking import ranking
from trainer.console.rows import column_views
from trainer.console.trends import trend_view
from trainer.console.verdicts import verdicts_view
from trainer.console.vibration import BANDS, Axes, Plot, Vibration
from trainer.field import history
from trainer.field.fleet import Fleet
from trainer.field.folder import AssetFolder, FieldFolder


class OfGateway(Record):
    gateway: str


class OfAsset(OfGateway):
    asset: Name


class SendCommand(OfGateway):
    action: Annotated[
        c.Acknowledge | c.Shelve | c.TakeCapture | c.Rollback, Field(discriminator="do")
    ]


class Pull(Record):
    gateway: str | None = None  # None is all


class OfRanking(Record):
    read: int = 0  # as the last answer said, if that was not all


class OfTrend(OfAsset):
    quantity: str | None = None
    zoom: Zoom = Zoom()


class OfCapture(OfAsset):
    id: str
    channel: int = Field(default=0, ge=0)
    band: int = Field(default=0, ge=0, lt=len(BANDS))
    axes: Axes = "recorded"
    plots: dict[Plot, Zoom] = {}


class Label(OfAsset):
    events: frozenset[str]
    label: str | None = Field(max_length=80)
    capture: str | None = None  # only this one of them


class Undo(OfAsset):
    labels: dict[str, str | None]


class Train(OfAsset):
    parent: str | None  # None trains a baseline
    quick: bool = False


class OfModel(Record):
    model: str


class Deploy(OfAsset, OfModel):
    shadow: bool = False
    force: bool = False


class Api:
    def __init__(
        self, fleet: Fleet | None, field: Path, models: Path, key: Ed25519PrivateKey
    ) -> None:
        self._fleet, self._monitor = fleet, FleetMonitor(fleet)
        self._field, self._store = FieldFolder(field), ModelStore(models, key)
        self.jobs = Jobs()

    def routes(self) -> list[Route]:
        reads = (self.fleet, self.ranking, self.trend, self.events, self.capture)
        models = (self.models, self.report)
        acts = (self.command, self.pull, self.label, self.undo)
        work = (self.train, self.build, self.deploy, self.cancel, self.dismiss)
        return [_route(call) for call in (*reads, *models, *acts, *work)]

    def fleet(self, _: Record) -> object:
        return {
            "fleet": self._monitor.view(self._field.assets()),
            "job": self.jobs.view(),
            "model_names": self._store.names(),
        }

    def ranking(self, asked: OfRanking) -> object:
        return ranking(self._field, asked.read)

    def trend(self, asked: OfTrend) -> object:
        return trend_view(self._folder(asked), self._normal(asked), asked.quantity, asked.zoom)

    def events(self, asked: OfAsset) -> object:
        return self._events(asked, None)

    def capture(self, asked: OfCapture) -> object:
        folder = self._folder(asked)
        shown = find_capture(folder, asked.id)
        baseline = choose_baseline(folder, shown, normal := self._normal(asked))
        said = verdicts_view(folder, shown, normal)
        view = {"info": shown.info, "said": said, "baseline": baseline.text}
        if shown.input_type is InputType.ROWS:
            return view | {"columns": column_views(folder, shown, baseline)}
        status = self._monitor.status(asked.gateway, asked.asset)
        models = [own.model for own in (status, shown.info.diagnosis) if own]
        machine = self._store.machine(*models, history.newest_model(folder))
        vibration = Vibration(
            folder, shown, baseline, asked.channel, asked.band, asked.axes, machine
        )
        return view | {
            "channel": vibration.channel,
            "axes": vibration.axes,
            "offered": vibration.offered,
            "is_velocity": vibration.is_velocity,
            "speed_rpm": vibration.speed_rpm,
            "markers": {plot: vibration.markers(plot) for plot in asked.plots},
            "bands_hz": vibration.bands_hz,
            "span_s": vibration.span_s,
            "extremes": vibration.baseline_extremes(),
            "measures": vibration.measures(),
            "plots": {plot: vibration.curves(plot, zoom) for plot, zoom in asked.plots.items()},
        }

    def models(self, asked: OfAsset) -> object:
        folder, normal = self._folder(asked), self._normal(asked)
        models = self._models(asked)
        compared = [own.retrained.get("events", ()) for own in models if own.retrained]
        return {
            "folder": self._store.path.name,
            "models": models,
            "events": labelling.find_groups(folder, {e["event"] for own in compared for e in own}),
            "normal": normal,
            "normal_count": len(labelling.labelled_normal(folder, normal)),
            "labelled_count": len(labelling.labels(folder)),
        }

    def report(self, asked: OfModel) -> object:
        """As text, which the page shows in a frame that can run nothing."""
        return self._store.report(asked.model)

    def command(self, asked: SendCommand) -> object:
        reply = self._connected().send(asked.gateway, asked.action)
        if isinstance(asked.action, c.Rollback):  # it undoes what a deploy has reported
            self.jobs.dismiss()
        return reply.text

    def pull(self, asked: Pull) -> None:
        fleet = self._connected()
        addresses = [asked.gateway] if asked.gateway else fleet.addresses()
        self.jobs.start(
            f"Pull from {asked.gateway or 'every gateway'}",
            lambda job: transfers.pull_gateways(job, fleet, addresses, self._field),
        )

    def label(self, asked: Label) -> object:
        undo = labelling.label_events(self._folder(asked), asked.events, asked.label, asked.capture)
        return {"undo": undo, **self._events(asked, asked.events)}

    def undo(self, asked: Undo) -> object:
        return self._events(asked, labelling.restore_labels(self._folder(asked), asked.labels))

    def train(self, asked: Train) -> None:
        folder, store = self._folder(asked), self._store
        if asked.parent is None:
            normal = self._normal(asked)
            self.jobs.start(
                f"Train a baseline for {asked.asset}",
                lambda job: store.train_baseline(job, folder, normal, asked.quick),
            )
            return
        parent = store.folder(asked.parent)
        status = self._monitor.status(asked.gateway, asked.asset)
        running = status.model if status else None
        self.jobs.start(
            f"Retrain {parent.name} for {asked.asset}",
            lambda job: store.retrain(job, folder, parent, running, asked.quick),
        )

    def build(self, asked: OfModel) -> None:
        folder = self._store.folder(asked.model)
        self.jobs.start(
            f"Build {folder.name}", lambda job: f"Wrote {self._store.build(job, folder)}"
        )

    def deploy(self, asked: Deploy) -> None:
        fleet, folder = self._connected(), self._store.folder(asked.model)

        def work(job: Job) -> str:
            bundle = read_bundle_bytes(self._store.build(job, folder))
            job.say("Sending the bundle to the gateway, which tests it first")
            return fleet.deploy(asked.gateway, asked.asset, bundle, asked.shadow, asked.force).text

        self.jobs.start(f"Deploy {folder.name} to {asked.asset}", work)

    def cancel(self, _: Record) -> None:
        self.jobs.cancel()

    def dismiss(self, _: Record) -> None:
        self.jobs.dismiss()

    def _folder(self, asked: OfAsset) -> AssetFolder:
        return self._field.asset(asked.gateway, asked.asset)

    def _events(self, asked: OfAsset, only: Collection[str] | None) -> dict[str, object]:
        folder = self._folder(asked)
        names = labelling.key_names(folder, self._classes(asked))
        return {"events": labelling.events(folder, only), "names": names}

    def _models(self, asked: OfAsset) -> list[ModelView]:
        status = self._monitor.status(asked.gateway, asked.asset)
        return self._store.models(self._input_type(asked), f"{asked.gateway}/{asked.asset}", status)

    def _classes(self, asked: OfAsset) -> tuple[str, ...]:
        """The running model's, or with no word from the gateway the newest one's here."""
        if status := self._monitor.status(asked.gateway, asked.asset):
            return status.classes
        models = self._models(asked)
        return models[0].classes if models else ()

    def _input_type(self, asked: OfAsset) -> InputType | None:
        if status := self._monitor.status(asked.gateway, asked.asset):
            return status.kind
        captures = labelling.captures(self._folder(asked))
        return captures[-1].input_type if captures else None

    def _normal(self, asked: OfAsset) -> str:
        return labelling.normal_name(self._folder(asked), self._classes(asked))

    def _connected(self) -> Fleet:
        if self._fleet is None:
            raise ValvewatchError("the console has no broker; start it with --broker URL")
        return self._fleet


def _route(call: Callable[[Any], object]) -> Route:
    record, *_ = get_type_hints(call).values()

    def answer(body: bytes) -> Response:
        try:
            result = call(record.model_validate_json(body))
        except ValidationError as error:
            return JSONResponse({"error": explain(error)}, 400)
        except (ValvewatchError, OSError) as error:
            return JSONResponse({"error": str(error)}, 400)
        return Response(to_json(result, inf_nan_mode="null"), media_type="application/json")

    async def endpoint(request: Request) -> Response:
        return await run_in_threadpool(answer, await request.body())

    return Route(f"{API_PREFIX}{call.__name__}", endpoint, methods=["POST"])
