"""Compares a candidate with a running model, by both their false alarms and their misses."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from edge.basics.names import fold
from edge.bundles.manifest import Comparison
from edge.domain.decision import NO_CLASS, Classes, Quality
from edge.errors import ValvewatchError
from edge.models.protocol import Model
from trainer.classes import class_indices
from trainer.inference import predict
from trainer.outcome import shown_costs
from trainer.progress import say
from trainer.readers import Entry

_HELD_OUT_SHARE = 1 / 3
# Costs closer than a tenth, or than 2 false alarms in 100, are noise on a few events.
_MARGIN, _MARGIN_FALSE_ALARMS = 0.1, 0.02
# Where misses are dear, always alarming is cheap. So no saving excuses a rise beyond these.
_MORE_FALSE_ALARMS, _MORE_MISSES = 0.1, 0.05
_MOSTLY = 0.5  # of healthy input; beyond it, nothing tells a model from one that always alarms
_SHADOW = "Keep the running model, and watch the candidate as a shadow."


@dataclass(frozen=True)
class EventCost:
    """One held-out event's mean mistake cost, and its share of false alarms or of misses."""

    event: str
    label: str
    healthy: bool
    running: float
    candidate: float
    running_wrong: float
    candidate_wrong: float


@dataclass(frozen=True)
class Figures:
    """Events weigh the same, and in the cost so do healthy running and faults."""

    false_alarms: float
    misses: float
    cost: float


@dataclass(frozen=True)
class Compared:
    comparison: Comparison
    advice: str
    running: Figures | None = None
    candidate: Figures | None = None
    events: tuple[EventCost, ...] = ()


def hold_out(events: Mapping[str, Sequence[Entry]], new: Collection[str], normal: str) -> list[str]:
    """The newest third of each label's `new` events, which are listed oldest first.

    If that leaves no healthy event, or no faulty one, events that were learned before stand in.
    Every label keeps an event to learn from, and a new one if it has any.
    """
    by_labels: defaultdict[frozenset[str], list[str]] = defaultdict(list)
    for event, entries in events.items():
        by_labels[frozenset(fold(entry.label or "") for entry in entries)].append(event)
    held: list[str] = []
    for healthy in (True, False):
        side = [own for labels, own in by_labels.items() if (labels == {fold(normal)}) == healthy]
        fresh = [[event for event in own if event in new] for own in side]
        held += [event for own in fresh for event in _newest(own, len(own) - 1)] or [
            event
            for own in side
            for event in _newest([event for event in own if event not in new], len(own) - 1)
        ]
    return [event for event in events if event in held]


def _newest(events: list[str], most: int) -> list[str]:
    count = min(max(round(len(events) * _HELD_OUT_SHARE), 1), most)
    return events[-count:] if count > 0 else []


def unmeasurable(healthy: Collection[bool]) -> Compared | None:
    """The result, unless the held-out input is partly `healthy` and partly not."""
    needs = {True: "false alarms", False: "misses"}
    if not (unmeasured := [name for side, name in needs.items() if side not in healthy]):
        return None
    return not_compared(
        f"{' and '.join(unmeasured)} could not be measured. That needs two events labelled "
        "healthy, and two with one fault"
    )


def not_compared(why: str) -> Compared:
    return Compared("unknown", f"Not compared: {why}. {_SHADOW}")


def compare(held: Sequence[Entry], running: Model, candidate: Model, classes: Classes) -> Compared:
    """`held` are labelled, and grouped by event. `candidate` has trained on none of them."""
    mistakes = defaultdict(list)
    for entry in held:
        true = int(class_indices(classes, [entry.label])[0])
        try:
            both = [_mistakes(model, entry, true, classes) for model in (running, candidate)]
        except ValvewatchError as error:  # such as a span that is shorter than a model's window
            say(f"Not compared on {error}")
        else:
            mistakes[entry.group or "", true].append(both)
    events = []
    for (event, true), captures in mistakes.items():
        ours, theirs = (np.hstack(own).mean(axis=1).tolist() for own in zip(*captures, strict=True))
        figures = ours[0], theirs[0], ours[1], theirs[1]
        events.append(EventCost(event, classes.names[true], true == 0, *figures))
    return unmeasurable({event.healthy for event in events}) or judge(events, classes)


def _mistakes(model: Model, entry: Entry, true: int, classes: Classes) -> np.ndarray:
    """(2, n): each verdict's cost, and whether it is a false alarm or a miss."""
    verdicts = predict(model, entry)
    named = np.append(class_indices(classes, verdicts.names), NO_CLASS)[verdicts.state]
    quiet = (verdicts.state == 0) | (verdicts.quality == Quality.STOPPED.code)
    named[quiet] = 0
    return np.array([shown_costs(classes)[true, named], quiet if true else ~quiet])


def judge(events: Sequence[EventCost], classes: Classes) -> Compared:
    own = [[(e.running_wrong, e.running), (e.candidate_wrong, e.candidate)] for e in events]
    figures = np.array(own)  # (events, running or candidate, share of mistakes or cost)
    is_healthy = np.array([event.healthy for event in events])
    healthy, faulty = (figures[side].mean(axis=0).tolist() for side in (is_healthy, ~is_healthy))
    running, candidate = (
        Figures(false_alarms, misses, (alarm_cost + miss_cost) / 2)
        for (false_alarms, alarm_cost), (misses, miss_cost) in zip(healthy, faulty, strict=True)
    )
    return Compared(*_decide(running, candidate, classes), running, candidate, tuple(events))


def _decide(running: Figures, candidate: Figures, classes: Classes) -> tuple[Comparison, str]:
    margin = max(_MARGIN * running.cost, _MARGIN_FALSE_ALARMS * shown_costs(classes)[0, NO_CLASS])
    saving = running.cost - candidate.cost
    rises = {
        "false alarms": (candidate.false_alarms - running.false_alarms) / _MORE_FALSE_ALARMS,
        "misses": (candidate.misses - running.misses) / _MORE_MISSES,
    }
    fewer, more = sorted(rises, key=rises.__getitem__)
    if saving < -margin:
        return "worse", "Keep the running model: the candidate's mistakes cost more."
    if rises[more] > 1 and rises[fewer] < -1:
        return "unknown", f"The candidate has fewer {fewer}, but more {more}. {_SHADOW}"
    if rises[more] > 1:
        return "worse", f"Keep the running model: the candidate has more {more}."
    if candidate.false_alarms > _MOSTLY:
        return "unknown", f"Both alarm on most of the held-out healthy input. {_SHADOW}"
    if saving > margin:
        return "better", "Keep the candidate: its mistakes cost less."
    return "same", "Keep the candidate: it does as well, and follows the newest labels."
