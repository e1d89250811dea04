import threading

from edge.basics import loop


def test_timers_go_on_when_a_wait_runs_out_just_as_it_begins(monkeypatch):
    monkeypatch.setattr(loop, "TICK_S", 1e-6)
    main, ticks = loop.Loop(), []

    def tick(now):
        ticks.append(now)
        main.post(lambda: None)
        main.drain()
        if len(ticks) == 2000:
            main.stop()

    thread = threading.Thread(target=main.run, args=[tick], daemon=True)
    thread.start()
    thread.join(20)
    assert len(ticks) == 2000
