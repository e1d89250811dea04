"""Turns a verified bundle into a model that has passed its known answers."""

from importlib import import_module
from typing import TYPE_CHECKING, TypeAlias, Union

from pydantic import ValidationError

from edge.bundle import Bundle
from edge.errors import ValvewatchError, explain

if TYPE_CHECKING:
    from edge.pump.model import PumpModel
    from edge.valve.model import ValveModel

Model: TypeAlias = Union["PumpModel", "ValveModel"]  # named, so that neither is imported here
_CLASSES = {"valve": "ValveModel", "pump": "PumpModel"}


def load_model(bundle: Bundle) -> Model:
    kind = bundle.manifest.kind
    try:
        model: Model = getattr(import_module(f"edge.{kind}.model"), _CLASSES[kind])(bundle)
        model.self_test()
    except ValvewatchError:
        raise
    except ValidationError as error:
        raise ValvewatchError(f"the bundle's manifest is wrong: {explain(error)}") from error
    except Exception as error:  # whatever it is, a gateway must be able to fall back
        raise ValvewatchError(f"the model does not run here ({error!r}); build it again") from error
    return model
