"""The page of `zoo serve`, in a browser."""

import io
import os
import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import zoo
from tests.support import gans, painted
from tests.support.published import small_sam
from tests.support.runs import Stump
from tests.support.server import Held, pixels_at, png, serving
from tests.support.tensors import liven
from zoo import models

pytestmark = pytest.mark.slow

ALL, RED = ", ".join(painted.NAMES), painted.NAMES[0]
SCENE, ONLY_RED = png(painted.scene()), png(painted.scene(30, (0.9, 0, 0)))
PHONE = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def browser():
    if not (program := os.environ.get("ZOO_TEST_BROWSER") or shutil.which("chromium")):
        pytest.skip("No chromium; set ZOO_TEST_BROWSER")
    expect.set_options(timeout=60_000)
    with sync_playwright() as driver:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        camera = "--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"
        yield driver.chromium.launch(executable_path=program, args=[offline, *camera])


@pytest.fixture
def visit(browser):
    """Opens a server's page, and afterwards checks for errors and requests to other sites."""
    page, homes, requests, errors = browser.new_page(), [], [], []
    page.on("request", lambda each: requests.append(each.url))
    page.on("pageerror", lambda each: errors.append(each))

    def open_page(port):
        homes.append(f"http://127.0.0.1:{port}/")
        page.goto(homes[-1])
        expect(page.get_by_role("heading")).to_have_text("<i>mine")
        return page

    yield open_page
    page.close()
    assert errors == [] and all(each.startswith((*homes, "data:")) for each in requests)


@pytest.fixture(scope="module")
def port(finder):
    with serving(finder) as port:
        yield port


@pytest.fixture
def page(visit, port):
    return visit(port)


def loaded(model, folder):
    model.save(folder / "model.keras")
    return zoo.load(folder / "model.keras")


@pytest.fixture(scope="module")
def sam(tmp_path_factory):
    with serving(held := Held(loaded(small_sam(), tmp_path_factory.mktemp("sam")))) as port:
        yield port, held


def choose(page, content, name="photo.png"):
    page.locator("#file").set_input_files({"name": name, "mimeType": "", "buffer": content})


def status(page):
    return expect(page.get_by_role("status"))


def shown(page):
    expect(overlay := page.locator("#overlay")).to_be_visible()
    return pixels_at(overlay.get_attribute("src")).astype(int)


def table(page):
    return [row.split("\t") for row in page.locator("#rows tr").all_inner_texts()]


def tiff(image):
    tifffile.imwrite(content := io.BytesIO(), image.astype(np.uint16) * 257)
    return content.getvalue()


def test_a_dropped_image_gets_its_scores_listed(page):
    drop = """bytes => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "a.png"));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
    }"""
    page.evaluate(drop, list(SCENE))
    status(page).to_have_text(ALL)
    assert table(page) == [
        [RED, "0.90", "0.50"],
        ["grün", "0.60", "0.50"],
        ["=blue", "0.20", "0.10"],
    ]


@pytest.mark.parametrize("route", ["preview", "predict"])
def test_a_late_response_does_not_replace_a_newer_photo(page, route):
    held = []
    page.route(f"**/{route}*", lambda each: held.append(each), times=1)
    with page.expect_request(f"**/{route}*"):
        choose(page, SCENE)
    while not held:
        page.wait_for_timeout(10)
    choose(page, ONLY_RED)
    status(page).to_have_text(RED)
    before = shown(page)
    held[0].continue_()
    held[0].request.response()  # Waits until that request has ended, in either way.
    page.evaluate("fetch('health')")
    assert page.get_by_role("status").inner_text() == RED
    np.testing.assert_array_equal(shown(page), before)


def test_the_old_photo_goes_as_soon_as_a_new_one_is_chosen(page):
    choose(page, SCENE)
    status(page).to_have_text(ALL)
    held = []
    page.route("**/pre*", lambda each: held.append(each))
    choose(page, ONLY_RED, "new.png")
    status(page).to_have_text("Opening new.png…")
    expect(page.locator("#overlay")).to_be_hidden()
    expect(page.get_by_role("table")).to_be_hidden()
    while not held:
        page.wait_for_timeout(10)
    held[0].continue_()
    status(page).to_have_text("Predicting…")
    assert np.abs(shown(page) - painted.scene(30, (0.9, 0, 0))).mean() < 2


def test_the_same_file_can_be_chosen_twice(page, tmp_path):
    for content, names in (SCENE, ALL), (ONLY_RED, RED):
        (tmp_path / "a.png").write_bytes(content)
        page.locator("#file").set_input_files(tmp_path / "a.png")
        status(page).to_have_text(names)
        # A browser reports no change if the field holds that file already.
        assert page.locator("#file").input_value() == ""


def test_the_slider_keeps_the_thresholds_of_classes(page):
    expect(slider := page.get_by_role("slider")).to_have_value("0.5")
    expect(page.locator("#meaning")).to_contain_text("=blue 0.10")
    choose(page, SCENE)
    status(page).to_have_text(ALL)
    before = shown(page)

    slider.press("ArrowRight")
    expect(page.locator("#rows tr").last).to_have_text("=blue0.200.11")
    status(page).to_have_text(ALL)
    page.get_by_label("one threshold for all").check()
    status(page).to_have_text(f"{RED}, grün")
    slider.fill("0.8")
    status(page).to_have_text(RED)
    assert table(page) == [[RED, "0.90", "0.80"]] and (shown(page) != before).any()

    page.get_by_role("button", name="Use the model's thresholds").press("Enter")
    status(page).to_have_text(ALL)
    expect(slider).to_have_value("0.5")


def test_the_slider_returns_to_a_threshold_between_its_steps(visit, tmp_path):
    (finder := painted.PatchFinder()).thresholds = models.Thresholds(0.596, [None, None, 0.1])
    with serving(loaded(finder, tmp_path)) as port:
        choose(page := visit(port), SCENE)
        status(page).to_have_text(ALL)  # The green patch scores 0.6.
        page.get_by_role("slider").press("ArrowRight")
        status(page).to_have_text(f"{RED}, =blue")
        page.get_by_role("slider").press("ArrowLeft")
        status(page).to_have_text(ALL)


def test_errors_are_in_plain_words(page):
    choose(page, b"words", "a.jpg")
    status(page).to_contain_text("a.jpg is damaged, or is not an image")
    choose(page, png(np.zeros((7000, 6000), bool)), "big.png")
    status(page).to_contain_text("big.png is too large")
    for respond, words in [
        (lambda route: route.abort(), "cannot be reached"),
        (lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"), "went wrong"),
        (lambda route: route.fulfill(status=503, json={"detail": "full"}), "busy"),
    ]:
        page.route("**/predict*", respond, times=1)
        choose(page, SCENE)
        status(page).to_contain_text(words)
    page.get_by_role("button", name="Try again").click()
    status(page).to_have_text(ALL)


def test_it_fits_a_phone(page):
    page.set_viewport_size(PHONE)
    choose(page, png(painted.scene().repeat(8, 0).repeat(8, 1)))
    status(page).to_have_text(ALL)
    page.get_by_text("The server's response").click()
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_a_classifier_names_one_class_and_lists_the_likeliest(visit, tmp_path):
    classifier = liven(models.Classifier(8, Stump(), image_size=32))
    with serving(model := loaded(classifier, tmp_path)) as port:
        choose(page := visit(port), SCENE)
        likeliest = model.predict(painted.scene())["probabilities"].argmax()
        status(page).to_have_text(model.class_names[likeliest])
    assert len(table(page)) == 5


def test_a_multi_label_classifier_lists_every_class_that_is_present(visit, tmp_path):
    classifier = liven(models.Classifier(8, Stump(), image_size=32, multi_label=True))
    with serving(model := loaded(classifier, tmp_path)) as port:
        (page := visit(port)).get_by_role("slider").fill("0")
        choose(page, SCENE)
        expect(page.locator("#rows tr")).to_have_count(8)
    probabilities = model.predict(painted.scene())["probabilities"]
    expected = {name: f"{p:.2f}" for name, p in zip(model.class_names, probabilities, strict=True)}
    assert {name: score for name, score, _ in table(page)} == expected


def test_a_gan_samples(visit, tmp_path):
    with serving(loaded(gans.model("DCGAN"), tmp_path)) as port:
        (page := visit(port)).get_by_role("button", name="Generate").click()
        assert shown(page).shape[2] == 3


def test_a_translated_tiff_shows_beside_its_translation(visit, tmp_path):
    with serving(loaded(gans.model("CycleGAN"), tmp_path)) as port:
        choose(page := visit(port), tiff(painted.scene()), "a.tif")
        expect(original := page.locator("#original")).to_be_visible()
    assert np.abs(pixels_at(original.get_attribute("src")) - painted.scene().astype(int)).mean() < 3
    assert '"image"' not in page.locator("#json").text_content()


def prompted(page, held, act):
    """Returns the points and their labels that the model gets after `act`."""
    with page.expect_response("**/predict*"):
        act()
    status(page).to_contain_text("Click again")
    return held.calls[-1][1]["points"], held.calls[-1][1]["point_labels"]


@pytest.mark.parametrize("size", [(2400, 300), (200, 3000), (40, 30)])
@pytest.mark.parametrize("viewport", [{"width": 1280, "height": 500}, PHONE])
def test_a_click_lands_on_the_pixel_below_it(visit, sam, size, viewport):
    image, (height, width) = np.zeros((*size, 3), np.uint8), size
    top, left = height * 7 // 10, width * 2 // 10
    image[top : top + height // 10, left : left + width // 10] = 255, 0, 255
    (page := visit(sam[0])).set_viewport_size(viewport)
    choose(page, png(image))
    status(page).to_have_text("Click on an object.")
    page.locator("#overlay").evaluate("image => (image.scrollIntoView(), image.decode())")
    screen = np.asarray(Image.open(io.BytesIO(page.screenshot())).convert("RGB"), int)
    y, x = np.argwhere(np.abs(screen - (255, 0, 255)).max(axis=-1) < 60).mean(axis=0) + 0.5
    (point,), _ = prompted(page, sam[1], lambda: page.mouse.click(x, y))
    np.testing.assert_allclose(np.divide(point, (width, height)), (0.25, 0.75), atol=0.035)


def test_further_clicks_refine_a_tiff_that_is_encoded_once(visit, sam, monkeypatch):
    (port, held), image = sam, painted.scene(5)
    calls, encode = [], held._predictor._encode
    monkeypatch.setattr(held._predictor, "_encode", lambda each: calls.append(1) or encode(each))
    choose(page := visit(port), tiff(image), "a.tif")
    plain = shown(page)
    assert np.abs(plain - image).mean() < 3

    def click(x, y, **options):
        position = {"x": 3 * x + 1, "y": 3 * y + 1}  # A small image is shown 480 pixels wide.
        return lambda: page.locator("#overlay").click(position=position, **options)

    assert prompted(page, held, click(30, 10)) == ([[30, 10]], [1])
    assert prompted(page, held, click(120, 60)) == ([[30, 10], [120, 60]], [1, 1])
    assert prompted(page, held, click(9, 9, modifiers=["Shift"]))[1] == [1, 1, 0]
    page.get_by_label("Exclude").check()
    assert prompted(page, held, click(50, 50))[1] == [1, 1, 0, 0]
    undo = page.get_by_role("button", name="Undo").click
    assert prompted(page, held, undo) == ([[30, 10], [120, 60], [9, 9]], [1, 1, 0])
    expect(page.locator("#points > *")).to_have_text(["+", "+", "−"])  # noqa: RUF001
    page.get_by_role("button", name="Start again").click()
    status(page).to_have_text("Click on an object.")
    np.testing.assert_array_equal(shown(page), plain)
    assert prompted(page, held, click(7, 8)) == ([[7, 8]], [1]) and len(calls) == 1


def test_sam_by_keyboard_alone(visit, sam):
    keyboard = (page := visit(sam[0])).keyboard
    with page.expect_file_chooser() as chooser:
        keyboard.press("Tab")
        keyboard.press("Space")
    chooser.value.set_files({"name": "a.png", "mimeType": "image/png", "buffer": SCENE})
    status(page).to_have_text("Click on an object.")
    for key in "Tab", "Tab", "ArrowRight", "ArrowUp":
        keyboard.press(key)
    assert prompted(page, sam[1], lambda: keyboard.press("Enter")) == ([[83, 46]], [1])
    keyboard.press("ArrowLeft")
    assert prompted(page, sam[1], lambda: keyboard.press("Shift+Enter"))[1] == [1, 0]


@pytest.mark.parametrize("has_masks", [True, False])
def test_the_camera_is_predicted_until_a_photo_replaces_it(has_masks, finder, visit, monkeypatch):
    """Chromium's made-up camera shows a green picture."""
    monkeypatch.setattr(painted.PatchFinder, "predicts_instance_masks", has_masks)
    with serving(held := Held(finder)) as port:
        page = visit(port)
        with page.expect_request(f"**/predict?overlay={str(has_masks).lower()}*"):
            page.get_by_role("button", name="Use the camera").click()
        status(page).to_contain_text("grün")
        while len(held.calls) < 4:
            page.wait_for_timeout(10)
        drawn = "boxes.getContext('2d').getImageData(0, 0, 20, 20).data.some((each) => each)"
        assert page.evaluate(drawn) != has_masks == page.locator("#overlay").is_visible()
        track = page.evaluate_handle("video.srcObject.getTracks()[0]")
        choose(page, ONLY_RED)
        status(page).to_have_text(RED)
        assert track.evaluate("track => track.readyState") == "ended" and shown(page).any()
