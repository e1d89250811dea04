import json

import numpy as np

import trainer
from edge.sources.mqtt_pcm import COUNTER_BYTES
from tests.edge.engine.bench import Bench
from trainer.demo.plant import DRIVEN, MACHINE, PHASES, STEP_S, Plant, assets_toml, record_driven
from trainer.demo.run import SECONDS
from trainer.pump.options import PumpOptions


def test_the_driven_pump_is_quiet_at_new_speeds_and_its_bearing_escalates(tmp_path):
    healthy = record_driven(tmp_path / "runs")
    trainer.train_pump(healthy, tmp_path / "m", PumpOptions(machine=MACHINE))
    model = trainer.build(tmp_path / "m", tmp_path / "m.vwb").model
    bench = Bench(assets_toml([DRIVEN]).split("\n", 2)[2], model, tick_s=STEP_S)

    def publish(topic, payload):
        if topic.endswith(f"{DRIVEN}/drive"):
            bench.row(json.loads(payload), source=1)
        elif topic.endswith(f"{DRIVEN}/run"):
            bench.command(payload.decode())
        elif topic.endswith(DRIVEN):
            bench.play(np.frombuffer(payload[COUNTER_BYTES:], "<f4").reshape(-1, 4))

    plant, said = Plant(publish, SECONDS / len(PHASES)), []
    for _ in range(int(SECONDS / STEP_S)):
        plant.step()
        new = bench.on("alarm")[len(said) :]
        said += [(plant.phase[DRIVEN], own.event, own.severity, own.finding) for own in new]
    assert said[0] == ("worn bearing", "raised", "medium", "outer_race")
    assert said[-1] == ("ruined bearing", "raised", "critical", "outer_race")
    assert {event for _, event, *_ in said} == {"raised"}
