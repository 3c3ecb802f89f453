"""The live page in headless Chromium, against a real server."""

import pytest
from selenium import webdriver
from selenium.webdriver.common.keys import Keys

import eventsift
from eventsift.detection.retrieval import Query
from eventsift.detector.gram import to_float32
from tests.support.browser import SPECIAL_EVENT
from tests.support.commands import wait_until
from tests.support.segments import get_event_direction
from tests.support.serving import MARKUP_NAME, POSITIVES


def wait_until_listed(page):
    """Wait until the first results have their thumbnails, or the reason for having none."""
    wait_until(lambda: (counts := page.read(".frames", "childElementCount")[:9]) and all(counts))


def wait_until_trained(page):
    wait_until(lambda: "detected" in page.read("#status", "textContent")[0])


def open_labels(page, server, *rows):
    """Open the Labels list, with `rows` in that order, as negatives so that nothing trains."""
    lines = [f"{name},jump,no,{times}" for name, times in reversed(rows)]
    server.labels_path.write_text("\n".join(["video,event,label,start,end", *lines]))
    page.open(server.url)
    wait_until(page.get_names)
    page.press_keys("4")
    wait_until(lambda: page.get_names() == [name for name, _ in rows])
    wait_until_listed(page)


def test_first_label_creates_event_and_model_can_be_saved(page, empty_server):
    page.open(empty_server.url)
    wait_until_listed(page)
    first_name = page.get_names()[0]
    page.press_keys("jy")
    page.find("#name-dialog input").send_keys("background", Keys.ENTER)
    wait_until(lambda: "reserved" in page.find(".invalid").text)
    page.find("#name-dialog input").clear()
    page.find("#name-dialog input").send_keys(SPECIAL_EVENT, Keys.ENTER)
    wait_until_trained(page)
    assert (page.get_names()[0], page.get_labels()[:2]) == (first_name, ["true", ""])
    assert page.find("#event").text == SPECIAL_EVENT
    page.find("#rename").click()
    page.find("#name-dialog input").send_keys("jump", Keys.ENTER)
    wait_until(lambda: page.find("#event").text == "jump" and not page.find_all("#name-dialog"))
    assert empty_server.read_rows() == [f"{first_name},jump,positive,,"]
    page.press_keys("s")
    model_path = page.download("events.model", page.find("#save-model").click)
    assert eventsift.load_model(model_path).event_names == ["jump"]
    assert all(empty_server.url in url for url in page.list_requested_urls())


def test_search_lists_matches_of_typed_words(page, empty_server, monkeypatch):
    texts, direction = [], get_event_direction("peaks")

    def create_text_query(text, _encoder):
        texts.append(text)
        return Query(lambda views: to_float32(views["peaks"]) @ direction, ["peaks"])

    monkeypatch.setattr("eventsift.web.routes.TEXT_BACKBONES", ["vgg16"])
    monkeypatch.setattr("eventsift.web.listing.create_text_query", create_text_query)
    page.open(empty_server.url)
    wait_until_listed(page)
    page.press_keys("/any jump" + Keys.ENTER)
    wait_until(lambda: set(page.get_names()[:10]) == {*POSITIVES, "long.avi"})
    assert texts == ["any jump"] and not empty_server.read_rows()
    page.press_keys("jy")
    assert page.find("#name-dialog input").get_property("value") == "any jump"


def test_retraining_keeps_seen_results_and_reranks_on_request(page, server):
    page.open(server.url)
    wait_until_listed(page)
    names = page.get_names()
    assert not page.find("#rerank").is_enabled()
    page.press_keys("jnn")
    wait_until(lambda: len(server.read_rows()) == 3)
    wait_until(page.find("#rerank").is_enabled)
    wait_until_trained(page)
    assert (page.get_names()[:9], page.get_labels()[:3]) == (names[:9], ["false", "false", ""])
    page.press_keys("z")
    wait_until(lambda: page.get_labels()[:2] == ["false", ""] and len(server.read_rows()) == 2)
    page.press_keys("r")
    wait_until(lambda: page.get_labels()[:1] == [""])
    assert "false" not in page.get_labels()


def test_keys_label_only_visible_results_and_reload_keeps_position(page, empty_server):
    empty_server.call("event", name="jump")
    page.open(empty_server.url)
    wait_until_listed(page)
    webdriver.ActionChains(page.driver).double_click(page.find("li .negative")).perform()
    page.press_shifted("n")
    wait_until(lambda: len(empty_server.read_rows()) > 1)
    labels, count = page.get_labels(), len(empty_server.read_rows())
    assert labels[0] == "false" and labels.count("false") == count and set(labels[9:]) == {""}
    page.scroll_to(1500)
    page.press_keys("y")
    assert "true" not in page.get_labels()
    names = page.get_names()[:18]
    page.reload()
    wait_until(lambda: page.get_names()[:18] == names)
    assert page.read("#scroller", "scrollTop")[0] == pytest.approx(1500, abs=150)


def test_page_follows_outside_edit_and_reverts_unsaved_label(page, empty_server):
    open_labels(page, empty_server, (POSITIVES[0], ","), (MARKUP_NAME, ","), ("missing.mp4", ","))
    assert page.driver.title == "jump · eventsift"
    assert "No such file" in page.find(".frames p").text
    empty_server.set_label(MARKUP_NAME, None)
    wait_until(lambda: page.get_labels() == ["false", "", "false"])
    empty_server.labels_path.write_text("video,event,label\nx,jump,perhaps\n")
    assert "perhaps" in page.find("#notice-file").text
    page.press_keys("jy")
    assert "could not be saved" in page.find("#notice-error").text
    assert page.get_labels() == ["false", "", "false"]


def test_player_transcodes_and_moves_interval_edges(page, empty_server):
    open_labels(page, empty_server, ("long.avi", "40,48"), ("mpeg4.mp4", ","), (POSITIVES[0], ","))
    page.press_keys("jp ")
    page.wait_until_playing()
    assert page.read("#playhead", "valueAsNumber") == [39]
    page.press_keys(Keys.ARROW_RIGHT * 3 + "i" + Keys.ARROW_RIGHT * 8 + "o")
    wait_until(lambda: empty_server.read_rows()[-1] == "long.avi,jump,negative,42,50")
    page.wait_until_playing()
    assert page.read("video", "currentTime") == [50 - 45]
    for expected_scheme in ("blob:", "http:"):
        page.press_keys("j")
        page.wait_until_playing()
        assert page.read("video", "src")[0].startswith(expected_scheme)


def test_dragged_edge_changes_label(page, empty_server):
    open_labels(page, empty_server, ("long.avi", "20,30"))
    page.press_keys("jp ")
    page.wait_until_playing()
    edge = page.find("#end-edge")
    # The track shows the 40 s around the interval, whose end is thus 5 s right of the center.
    pixels_per_second = edge.size["width"] / 40
    actions = webdriver.ActionChains(page.driver)
    actions.move_to_element_with_offset(edge, round(5 * pixels_per_second), 0).click_and_hold()
    actions.move_by_offset(round(8 * pixels_per_second), 0).release().perform()
    wait_until(lambda: not empty_server.read_rows()[-1].endswith(",30"))
    (row,) = empty_server.read_rows()
    assert [float(cell) for cell in row.split(",")[-2:]] == pytest.approx([20, 38], abs=0.5)


def test_audit_shows_estimates_after_last_answer(page, server):
    page.open(server.url)
    wait_until_listed(page)
    page.press_keys("5")
    page.find("#start-audit").click()
    wait_until(lambda: len(page.get_names()) == 60)
    changes = [
        {"video": item["video"], "interval": item["interval"], "value": item["name"] in POSITIVES}
        for item in server.list_items("audit")
    ]
    server.call("labels", event="jump", changes=changes[1:])
    wait_until(lambda: page.find("#status").text == "59 of 60 answered")
    assert not page.find_all("#panel dl")
    page.press_keys("jy" if changes[0]["value"] else "jn")
    assert "recall" in page.find("#panel dl").text
