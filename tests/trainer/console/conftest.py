from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect, sync_playwright

from edge.mqtt.settings import MqttSettings
from tests.edge.engine.conftest import classifier, train  # noqa: F401
from tests.station import PATIENCE_S
from tests.trainer.console.pulled import GATEWAY
from trainer.console.server import serving
from trainer.field.fleet import Fleet
from trainer.field.folder import FieldFolder

QUIET = ["--disable-background-networking", "--disable-component-update", "--no-pings"]


# Not for the session: Playwright keeps an event loop running on this thread.
@pytest.fixture(scope="module")
def browser(program):
    expect.set_options(timeout=PATIENCE_S * 1000)
    path = program("chromium")
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=path, args=QUIET)) as browser,
    ):
        yield browser


@pytest.fixture
def folder(tmp_path):
    return FieldFolder(tmp_path / "field").asset(GATEWAY, "a1")


@pytest.fixture
def servers():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(tmp_path, user_key, servers):
    """Starts a console, with a broker or without, and returns its address."""

    def start(broker_url=None, key=user_key):
        fleet = Fleet(MqttSettings(url=broker_url), user_key) if broker_url else None
        return servers.enter_context(serving(fleet, tmp_path / "field", tmp_path / "models", key))

    return start


@pytest.fixture
def page(browser, servers):
    """Fails its test on a script error, a breach of the policy, or a request to another server."""
    complaints, origins = [], set()

    def on_console(message):
        if message.type in ("error", "warning") and "Failed to load resource" not in message.text:
            complaints.append(message.text)

    def on_request(request):
        if request.url.startswith("http"):
            origins.add(request.url.split("/")[2])

    with closing(browser.new_page(viewport={"width": 1440, "height": 900})) as page:
        page.set_default_timeout(PATIENCE_S * 1000)
        page.on("pageerror", lambda error: complaints.append(error.stack))
        page.on("console", on_console)
        page.on("request", on_request)
        yield page
    assert complaints == []
    assert len(origins) == 1


@pytest.fixture
def open_tab(page, serve):
    """Opens a tab of the asset's page."""

    def open_(tab, *arguments, **options):
        page.goto(serve(*arguments, **options))
        page.get_by_role("link", name="a1", exact=True).last.click()
        page.get_by_role("link", name=tab).click()

    return open_
