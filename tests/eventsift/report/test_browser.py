"""The page in headless Chromium, opened from a file: URL."""

import shutil

import pytest
from selenium import webdriver

import eventsift
from eventsift.labels.reading import read_labels
from tests.support.browser import MARKUP, SPECIAL_EVENT, SPECIAL_NAMES
from tests.support.commands import wait_until
from tests.support.scenes import get_trained_model, write_scenes
from tests.support.serving import get_served_store


def open_report(page, path):
    page.open(path.as_uri())
    page.driver.execute_script("localStorage.clear(); sessionStorage.clear()")
    page.reload()


def download_labels(page):
    return page.download("marks.csv", lambda: page.press_keys("s"))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """A report on a positive, its copy, a negative, and four videos with special names."""
    model_directory = get_trained_model(tmp_path_factory.getbasetemp()).parent
    directory = tmp_path_factory.mktemp("report")
    for seed, name in enumerate(["labeled.mp4", *SPECIAL_NAMES, "negative.mp4"], 20):
        video = write_scenes(directory / "new.mp4", ("none", 1), ("stripes", 1), seed=seed)
        (directory / "videos" / name).parent.mkdir(exist_ok=True)
        video.rename(directory / "videos" / name)
    shutil.copy(directory / "videos/labeled.mp4", directory / "videos/copy.mp4")
    cell = SPECIAL_EVENT.replace('"', '""')
    (directory / "labels.csv").write_text(f'video,event\nlabeled.mp4,"{cell}"\n0.mp4,checks\n')
    eventsift.extract(
        [directory / "videos", model_directory / "model.store"], out=directory / "store"
    )
    eventsift.train(directory / "store", labels=directory / "labels.csv", out=directory / "model")
    (directory / "negatives.csv").write_text("video,event\nnegative.mp4,background\n")
    eventsift.score(
        directory / "model",
        directory / "videos",
        store=directory / "store",
        report=directory / "report.html",
        labels=[directory / "labels.csv", directory / "negatives.csv"],
    )
    return directory


def test_page_renders_names_as_text_without_network_requests(page, directory):
    open_report(page, directory / "report.html")
    assert page.find("#event").text == SPECIAL_EVENT
    assert f"{MARKUP}</script>.mp4" in page.get_names()
    assert page.driver.title == "eventsift report"
    assert len(page.find_all(".frames button:first-child img")) == 7
    wait_until(lambda: all(page.read(".frames img", "naturalWidth")))
    assert len(page.find_all(".timeline .line")) == 7
    assert page.driver.get_log("browser") == []
    assert page.list_requested_urls() == {(directory / "report.html").as_uri()}


def test_page_lists_training_examples_last_and_without_figures(page, directory):
    open_report(page, directory / "report.html")
    assert page.get_names()[-3:] == ["copy.mp4", "labeled.mp4", "negative.mp4"]
    assert list(map(bool, page.read(".probability", "textContent")[-3:])) == [False, False, True]
    assert "mAP" not in page.find("#summary").text and not page.find_all("#curve")
    assert "leave out 1 label" in page.find("#panel").text


def test_content_security_policy_blocks_injected_script(page, directory, tmp_path):
    text = (directory / "report.html").read_text()
    (tmp_path / "r.html").write_text(text + "<script>document.title = 'ran'</script>")
    page.open((tmp_path / "r.html").as_uri())
    assert page.driver.title == "eventsift report"
    assert "Content Security Policy" in page.driver.get_log("browser")[0]["message"]


def test_keyboard_and_mouse_annotations_persist_across_reload(page, directory):
    open_report(page, directory / "report.html")
    page.press_keys("2")
    assert page.get_labels() == [""] * 4
    page.press_keys("jynykujyz")
    webdriver.ActionChains(page.driver).double_click(page.find_all("li .negative")[3]).perform()
    assert page.get_labels() == ["true", "false", "", "false"]
    page.reload()
    assert page.get_labels() == ["true", "false", "", "false"]
    page.find_all("li .negative")[3].click()
    assert page.find("#download").text == "Download 2 labels"
    page.find("#clear").click()
    page.driver.switch_to.alert.accept()
    page.reload()
    assert page.get_labels() == [""] * 4


def test_page_loads_annotations_stored_by_release_0_1(page, directory):
    open_report(page, directory / "report.html")
    page.press_keys("2")
    page.driver.execute_script(
        "const { items, suggested } = JSON.parse(data.textContent).events[0];"
        "localStorage.setItem('eventsift-mark-' + items[suggested[0]].id, 'yes');"
        "localStorage.setItem('eventsift-mark-' + items[suggested[1]].id, 'no');"
    )
    page.reload()
    assert page.get_labels() == ["true", "false", "", ""]


def test_train_accepts_downloaded_labels_with_existing_labels(page, directory, tmp_path):
    open_report(page, directory / "report.html")
    page.press_keys("jnnnnnnn")
    labels_path = download_labels(page)
    training = eventsift.train(
        directory / "store", labels=[directory / "labels.csv", labels_path], out=tmp_path / "model"
    )
    assert [(event.event, event.positives, event.negatives) for event in training.events] == [
        (SPECIAL_EVENT, 1, 4),
        ("checks", 1, 0),
    ]
    assert ',"=' not in labels_path.read_text()


def test_player_plays_each_name_and_keeps_keys_after_its_controls(page, directory):
    open_report(page, directory / "report.html")
    page.press_keys("2jp")
    for _ in SPECIAL_NAMES:
        page.wait_until_playing()
        page.find("#sound").click()
        page.press_keys(" ")
        assert page.read("video", "paused") == page.read("#player", "open") == [True]
        page.press_keys("n")
    assert page.read("#player", "open") == [False]
    assert page.get_labels() == ["false"] * 4


def test_page_keeps_scroll_position_and_explains_unplayable_video(page, tmp_path_factory, tmp_path):
    store = get_served_store(tmp_path_factory.getbasetemp())
    features = eventsift.open_store(store)
    labels = [{"video": "event/0.mp4", "event": "a"}, {"video": "event/1.mp4", "event": "b"}]
    model = eventsift.train(store, labels=labels, progress=False).model
    names = [name for name in features if "/other/0" in name or name.endswith("mpeg4.mp4")]
    subset = features.select(sorted(map(features.names.index, names)))
    eventsift.score(model, subset, report=tmp_path / "r.html", progress=False)
    open_report(page, tmp_path / "r.html")
    page.scroll_to(250)
    page.press_keys("lh")
    page.reload()
    assert page.read("#scroller", "scrollTop") == [250]
    page.find_all(".frames button:first-child")[page.get_names().index("mpeg4.mp4")].click()
    wait_until(lambda: "cannot play" in page.find("#player-message").text)
    assert len(page.find_all("#stills img")) == 3


def test_interval_annotation_downloads_as_interval_label(page, tmp_path_factory, tmp_path):
    model = get_trained_model(tmp_path_factory.getbasetemp())
    video = write_scenes(tmp_path / "a.mp4", ("none", 4), ("checks", 3), ("none", 3), seed=40)
    scoring = eventsift.score(model, video, window=2, report=tmp_path / "r.html")
    best = scoring.stretches[0]
    open_report(page, tmp_path / "r.html")
    assert page.find_all(".timeline .interval")
    page.press_keys("jp ")
    page.wait_until_playing()
    assert best.start_seconds - 1 <= page.read("video", "currentTime")[0]
    page.press_keys("py")
    (label,) = read_labels(download_labels(page))
    assert (label.video, label.event, label.positive) == (str(video), "checks", True)
    assert label.interval == (best.start_seconds, best.end_seconds)
    assert label.interval == pytest.approx((4, 7), abs=1)
