"""The peer: a paho script that runs the same bundles' models, with no journal, checks or alarms.

Usage: plain_gateway.py CONFIG    of which it reads the broker, bundles, topics and FIFOs.
"""

import json
import socket
import sys
import threading
import time
import tomllib
from functools import partial
from pathlib import Path

import numpy as np
from paho.mqtt import client as paho

from edge.bundles.bundle import read_bundle
from edge.domain.channels import Channel
from edge.domain.observations import Observation
from edge.models.families import load_model
from edge.pump.stream import VibrationStream


def publish(asset, verdict):
    result = {
        "time": time.time(),
        "state": verdict.state,
        "quality": verdict.quality,
        "severity": verdict.severity,
        "probabilities": dict(zip(verdict.names, verdict.probabilities, strict=False)),
        "evidence": verdict.evidence.model_dump(),
    }
    client.publish(f"{base}/{asset}/diagnosis", json.dumps(result), qos=1)


def on_row(asset, stream, _, __, message):
    publish(asset, stream.diagnose(Observation(json.loads(message.payload), at=time.monotonic())))


def watch(asset, model, turn):
    source = asset["source"]
    channels = [Channel(**channel) for channel in source["channels"]]
    stream = VibrationStream(model, source["rate"], channels, asset["speed_rpm"])
    with (path.parent / source["path"]).open("rb") as fifo:
        while data := fifo.read(model.spec.window * len(channels) * 4):
            with turn:  # the pumps share one interpreter
                windows = stream.feed(np.frombuffer(data, "<f4").reshape(-1, len(channels)))
            for window in windows:
                publish(asset["name"], window.verdict)


if __name__ == "__main__":
    path = Path(sys.argv[1])
    config = tomllib.loads(path.read_text())
    base = f"valvewatch/{config['station']}/{config['gateway']}"
    bundles = {asset["bundle"] for asset in config["asset"]}
    models = {own: load_model(read_bundle(Path(own), config["trusted_keys"])) for own in bundles}
    client, turn = paho.Client(paho.CallbackAPIVersion.VERSION2), threading.Lock()
    client.max_inflight_messages = 100
    client.connect("127.0.0.1", int(config["mqtt"]["url"].rpartition(":")[2]))
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for asset in config["asset"]:
        model = models[asset["bundle"]]
        if topic := asset["source"].get("topic"):
            client.message_callback_add(topic, partial(on_row, asset["name"], model.stream()))
            client.subscribe(topic, qos=1)
        else:
            threading.Thread(target=watch, args=(asset, model, turn)).start()
    client.loop_start()
    threading.Event().wait()
