"""The example broker config and ACL, as shipped, in front of a real gateway."""

import re
from contextlib import closing

from tests.certificates import Authority
from tests.conftest import ROOT
from tests.station import Client, Station


def test_each_user_of_the_example_broker_can_do_its_job_and_no_more(
    program, tmp_path, public_key, valvewatch, valve
):
    authority = Authority(tmp_path, "ca")
    login = {
        name: (authority.file, *authority.issue(name))
        for name in ("broker", "gw1", "workstation", "scada", "hmi", "historian")
    }
    acl = (ROOT / "firmware_cfg/mosquitto.acl").read_text()
    (tmp_path / "mosquitto.acl").write_text(acl.replace("chuxiong", "test"))
    settings = (ROOT / "firmware_cfg/mosquitto.conf").read_text().replace("listener 8883", "")
    settings = (
        re.sub(r"/etc/mosquitto(/certs)?", str(tmp_path), settings)
        + f"persistence_location {tmp_path}/\n"
    )
    with closing(
        Station(program("mosquitto"), tmp_path, [public_key], settings, tls=login["historian"])
    ) as station:
        url = station.broker.url.replace("mqtt:", "mqtts:")
        station.running(
            """ca_file = "ca.crt"
            cert_file = "gw1.crt"
            key_file = "gw1.key"
            [[asset]]
            name = "v"
            source = { kind = "mqtt", topic = "scada/v" }""",
            url=url,
        )
        scada, hmi = (
            station.closing(Client(station.broker.port, tls=login[name]))
            for name in ("scada", "hmi")
        )

        def deploy(user, code):
            files = zip(("--ca-file", "--cert-file", "--key-file"), login[user], strict=True)
            return valvewatch(
                "deploy", valve.bundle, "v", "--broker", url, *sum(files, ()), code=code
            )

        assert "Not authorized" in deploy("historian", 1).stderr
        deploy("workstation", 0)
        hmi.publish("scada/v", {"thyristor_temp_c": 1})
        scada.publish("scada/v", {"thyristor_temp_c": 60})
        station.client.wait("v/diagnosis")
        hmi.wait("v/state", quality="sensor_fault")
        assert station.client.status()["assets"]["v"]["diagnosed"] == 1
        assert {topic.rpartition("/")[2] for topic, *_ in hmi.received} == {"state"}
