"""The peer: what an engineer would write with paho and TFLite. No journal, evidence or alarms.

Usage: plain_gateway.py PORT GRAPH FIFO...    with the paper's raw-window nets as the graphs.
"""

import json
import socket
import sys
import threading
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from paho.mqtt import client as paho

WINDOW, CHANNELS = 2380, 4


def watch(client: paho.Client, graphs: Path, fifo: Path) -> None:
    nets = [Interpreter(str(path), num_threads=1) for path in sorted(graphs.glob("*.tflite"))]
    for net in nets:
        net.allocate_tensors()
    inputs, outputs = (
        [get(net)[0] for net in nets]
        for get in (Interpreter.get_input_details, Interpreter.get_output_details)
    )
    with fifo.open("rb") as stream:
        while len(data := stream.read(WINDOW * CHANNELS * 4)) == WINDOW * CHANNELS * 4:
            window, votes = np.frombuffer(data, "<f4"), 0.0
            for net, source, result in zip(nets, inputs, outputs, strict=True):
                scale, zero = source["quantization"]
                scaled = np.clip(window / scale + zero, -128, 127) if scale else window
                net.set_tensor(
                    source["index"], scaled.astype(source["dtype"]).reshape(source["shape"])
                )
                net.invoke()
                votes = votes + net.get_tensor(result["index"]).astype(float).ravel()
            message = json.dumps({"predicted": int(np.argmax(votes))})
            client.publish(f"valvewatch/test/gw1/{fifo.stem}/diagnosis", message, qos=1)


if __name__ == "__main__":
    port, graphs, *fifos = sys.argv[1:]
    client = paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.connect("127.0.0.1", int(port))
    client.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    for fifo in fifos:
        threading.Thread(target=watch, args=(client, Path(graphs), Path(fifo))).start()
    client.loop_start()
    threading.Event().wait()
