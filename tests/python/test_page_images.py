"""Images on the web page, in a real browser."""

import json

import pytest
from page_fixture import ask, browser, stack, start, visit  # noqa: F401
from pictures import as_base64, encoded, noise
from server_fixture import scripted, sighted_model, tiny_model, wait_until

REPLIES = ["Seen."]
STORED = """await new Promise((done) => indexedDB.open("moraine").onsuccess = ({target}) =>
    target.result.transaction("images").objectStore("images").count().onsuccess = ({target}) => done(target.result))"""


@pytest.fixture(scope="module")
def model(moraine, tmp_path_factory):
    return sighted_model(moraine, tmp_path_factory.mktemp("model"))


def sent(server):
    """The sizes of the images in each prompt."""
    return [json.loads(line)["images"] for line in server.record.read_bytes().splitlines()]


def expect_pictures(tab, *widths):
    wait_until(lambda: tab.each("#messages img", "node.naturalWidth") == list(widths), 30)


def test_images_are_dropped_pasted_kept_and_exported(start, visit, browser, tmp_path):  # noqa: F811
    server = start(context=8192)
    tab = visit(server)
    (tmp_path / "large.png").write_bytes(encoded(noise(size=(5120, 400))))
    (tmp_path / "broken.png").write_bytes(b"\x89PNG")
    tab.drop_files(tmp_path / "large.png", tmp_path / "broken.png")
    tab.expect_part(".notice", "large.png (5.9 MiB) was reduced to")
    tab.expect_part(".notice", "broken.png is damaged")
    tab.run(f"""const clipboardData = new DataTransfer();
        const bytes = Uint8Array.from(atob("{as_base64(encoded(noise()))}"), (c) => c.charCodeAt(0));
        clipboardData.items.add(new File([bytes], "image.png", {{type: "image/png"}}));
        document.getElementById("input").dispatchEvent(new ClipboardEvent("paste", {{clipboardData}}))""")
    tab.expect("#attached b", "large.png", "image.png")
    ask(tab, "Compare")
    wait_until(lambda: tab.run(STORED) == 2, 30)

    tab.reload()
    expect_pictures(tab, 2560, 61)
    ask(tab, "Again")
    assert sent(server) == [[[2560, 200], [61, 37]]] * 2

    browser.call("Browser.setDownloadBehavior", behavior="allow", downloadPath=str(tmp_path))
    tab.run("document.getElementById('export').click()")
    wait_until((tmp_path / "moraine-chats.json").exists, 30)
    tab.run("""document.querySelector('#conversations [aria-label^="Delete"]').click()""")
    wait_until(lambda: tab.run(STORED) == 0, 30)
    tab.reload()
    tab.pick_files("#import-file", tmp_path / "moraine-chats.json")
    tab.expect("#conversations a > span", "Compare")
    tab.click("#conversations a")
    expect_pictures(tab, 2560, 61)

    tab.run("""document.querySelector('#conversations [aria-label^="Delete"]').click()""")
    wait_until(lambda: tab.run(STORED) == 0, 30)
    tab.click(".deleted .outlined")
    wait_until(lambda: tab.run(STORED) == 2, 30)


def test_a_model_without_a_tower_is_offered_no_image(moraine, build_dir, stack, visit, tmp_path):  # noqa: F811
    tab = visit(stack.enter_context(scripted(build_dir, tmp_path, tiny_model(moraine, tmp_path), REPLIES)))
    (tmp_path / "image.png").write_bytes(encoded(noise()))
    tab.pick_files("#attach-files", tmp_path / "image.png")
    tab.expect(".notice p", "image.png was not attached: this model reads only text.")
    assert tab.texts("#attached b") == []
