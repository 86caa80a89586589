"""What the tests of the web page share."""

import contextlib

import pytest
from browser import Tab, chromium
from server_fixture import scripted, tiny_model, wait_until

ANSWERS = ".assistant > .markdown"
TITLES = "#conversations a > span"
FITS = "node.scrollWidth <= node.clientWidth"


@pytest.fixture(scope="module")
def model(moraine, tmp_path_factory):
    return tiny_model(moraine, tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def browser():
    with chromium() as started:
        yield started


@pytest.fixture
def stack():
    with contextlib.ExitStack() as opened:
        yield opened


@pytest.fixture
def start(request, stack, build_dir, tmp_path, model):
    """Starts a server whose model gives the test file's REPLIES."""
    replies = request.module.REPLIES
    return lambda **settings: stack.enter_context(scripted(build_dir, tmp_path, model, replies, **settings))


@pytest.fixture
def visit(stack, browser):
    """Every test also shows that the page throws nothing, keeps its policy and asks no other server."""

    def leave(tab, server):
        faults, requested = tab.faults(), tab.requested()
        tab.call("Storage.clearDataForOrigin", origin=server.url, storageTypes="local_storage,indexeddb")
        tab.close()
        assert faults == []
        assert [url for url in requested if not url.startswith((server.url + "/", "data:image/"))] == []

    def open_tab(server, address="", **size):
        tab = Tab(browser, f"{server.url}/{address}", **size)
        stack.callback(leave, tab, server)
        return tab

    return open_tab


def say(tab, text):
    wait_until(lambda: tab.texts("#send"))
    tab.click("#input")
    tab.type(text)
    tab.press("Enter")


def ask(tab, text):
    before = len(tab.texts(".assistant"))
    say(tab, text)
    wait_until(lambda: len(tab.texts('.assistant[aria-busy="false"]')) > before)
