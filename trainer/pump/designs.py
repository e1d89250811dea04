"""The base learners: what each sees, and its net."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from codegen.ensemble.framework import keras
from edge.ensemble.frontend import FRAMES
from edge.ensemble.inputs import SPEEDLESS, Place, shows_orders
from edge.ensemble.orders import VIEWED_ORDERS, OrderViews
from edge.pump.model import Signal
from trainer.pump.augment import Augmentation, change_speed, drift, foreign_spectra, mixup, remount

_DROPOUT = 0.2
_FEWEST_TURNS = 6  # in a window of every recording, for members that see orders
# Layer sizes to search. The first is the default, and the second is the paper's (Table A1).
GRID = {
    "mlp": ((64,), (64, 32, 8), (128, 64)),
    "cnn": ((16, 32, 32, 32), (42, 82)),
    "lstm": ((32,), (21, 14)),
    "gru": ((32,), (20, 10)),
}


@dataclass(frozen=True)
class Design:
    kind: str
    views: tuple[str, ...]  # several are joined along their last axis
    augmentations: tuple[Augmentation, ...] = ()
    rate: float = 0.006
    steps: int = 200
    sizes: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return "-".join((self.kind, *self.views))

    @property
    def needs_speed(self) -> bool:
        return self.views[0] in OrderViews._fields

    def candidates(self) -> list["Design"]:
        return [replace(self, sizes=sizes) for sizes in GRID[self.kind]]

    def input_shape(self, layout: Mapping[str, Place]) -> tuple[int, ...]:
        shapes = [layout[view].shape for view in self.views]
        return (*shapes[0][:-1], sum(shape[-1] for shape in shapes))


_GENERAL = (
    Design("mlp", ("shape",), (foreign_spectra,), steps=400),
    Design("mlp", ("levels",), (remount, foreign_spectra), steps=400),
    Design("mlp", ("phase",), (mixup,)),
    Design("mlp", ("phase", "statistics"), (drift, mixup)),
    Design("mlp", ("statistics",), (mixup,)),
)
_IN_TIME = (
    # No change of speed here: fault frequencies are these two members' cue.
    Design("mlp", ("modulation",), (mixup,)),
    Design("cnn", ("modulation",), (mixup,), rate=0.005),
    Design("lstm", ("envelopes",), (change_speed,), rate=0.008, steps=350),
    Design("gru", ("envelopes",), (change_speed,), rate=0.008, steps=350),
)
_IN_ORDERS = (
    Design("mlp", ("velocity", "speed"), (mixup,)),
    Design("cnn", ("orders",), (mixup,), rate=0.005),
    Design("lstm", ("orders",), (mixup,), rate=0.008),
    Design("gru", ("orders",), (mixup,), rate=0.008),
)
_WITH_BEARINGS = (Design("mlp", ("faults",), (mixup,)), Design("mlp", ("parts",), (mixup,)))
_WITHOUT_BEARINGS = (Design("mlp", ("orders",), (mixup,)),)


def default_designs(
    kinds: Sequence[str], signal: Signal, speeds_rpm: Sequence[float]
) -> list[Design]:
    """Views in orders replace those in time if every training window, by its speed, has them."""
    designs: tuple[Design, ...] = _GENERAL + _IN_TIME
    if all(shows_orders(signal, rpm, _FEWEST_TURNS) for rpm in set(speeds_rpm)):
        # Some member must still answer for a window that comes without a speed.
        designs = _GENERAL if "mlp" in kinds else _IN_TIME
        designs += (_WITH_BEARINGS if signal.machine.faults() else _WITHOUT_BEARINGS) + _IN_ORDERS
    return [design.candidates()[0] for design in designs if design.kind in kinds]


def views_for(designs: Sequence[Design]) -> list[str]:
    """Those that these members and their coach see."""
    views = [view for design in designs for view in design.views] + ["condition"]
    return list(dict.fromkeys(views + [SPEEDLESS] * any(d.needs_speed for d in designs)))


def build_net(design: Design, layout: Mapping[str, Place], n_classes: int) -> keras.Model:
    """From the design's views to logits."""
    layers = keras.layers
    shape = design.input_shape(layout)
    views = keras.Input(shape)
    if design.kind == "mlp":
        x = layers.Flatten()(views)
        for size in design.sizes:
            x = layers.Dropout(_DROPOUT)(layers.Dense(size, activation="relu")(x))
    else:
        along = layers.Permute((2, 1))(layers.Reshape((-1, shape[-1]))(views))
        body = _convolutional if design.kind == "cnn" else _recurrent
        x = layers.Dropout(_DROPOUT)(body(design, along))
    return keras.Model(views, layers.Dense(n_classes)(x), name=design.name)


def _convolutional(design: Design, x: Any) -> Any:
    """Pooled, so that it matters little at which frequency or order a bearing strikes."""
    layers = keras.layers
    stride = 2 if len(design.sizes) > 2 else 4
    for size in design.sizes:
        x = layers.Conv1D(
            size,
            5,
            strides=stride,
            padding="same",
            activation="relu",
            kernel_initializer="he_normal",
        )(x)
    return layers.Concatenate()([layers.GlobalAveragePooling1D()(x), layers.GlobalMaxPool1D()(x)])


def _recurrent(design: Design, x: Any) -> Any:
    """Unrolled over a few frames: the int8 converter cannot take a loop."""
    layers = keras.layers
    frames = VIEWED_ORDERS if design.needs_speed else FRAMES
    x = layers.Dense(24, activation="relu")(layers.Reshape((frames, -1))(x))
    cell = layers.LSTM if design.kind == "lstm" else layers.GRU
    for size in design.sizes:
        x = cell(size, return_sequences=True, unroll=True, use_cudnn=False)(x)
    return layers.GlobalAveragePooling1D()(x)
