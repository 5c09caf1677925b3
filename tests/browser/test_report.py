"""A run's report in Chromium."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

PROGRAMS = Path(__file__).resolve().parents[2] / "build/bin"
MARKUP = "<img src=x onerror=document.title='ran'>"
CASES = "//h2[.='All cases']/following-sibling::div[1]"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    data = folder / "data"
    subprocess.run([PROGRAMS / "ingot_phantoms", data], check=True)
    names = sorted(path.name.removesuffix(".nii.gz") for path in (data / "labelsTr").iterdir())
    held_out = [MARKUP, "case 10", "case 9", "case 100"]
    for old, new in zip(names, held_out, strict=False):
        (data / f"imagesTr/{old}_0000.nii.gz").rename(data / f"imagesTr/{new}_0000.nii.gz")
        (data / f"labelsTr/{old}.nii.gz").rename(data / f"labelsTr/{new}.nii.gz")
    split = {"train": names[len(held_out) : -1], "val": held_out}
    (data / "splits_final.json").write_text(json.dumps([split]))
    (data / f"imagesTr/{MARKUP}.docx").touch()
    places = ["--data", data, "--out", folder / "run", "--cache", folder / "cache"]
    command = [PROGRAMS / "ingot", "train", "unet-tiny", *places, "--steps", "60"]
    log = subprocess.run(command, stderr=subprocess.PIPE, text=True, check=True).stderr
    return folder / "run", log


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    # Chromium's sandbox does not start as root, which a container's user often is.
    for flag in ("--headless", "--no-sandbox", "--window-size=1200,900"):
        options.add_argument(flag)
    service = webdriver.ChromeService(shutil.which("chromedriver"))
    with webdriver.Chrome(options, service) as driver:
        yield driver


@pytest.fixture
def page(browser, run):
    browser.get((run[0] / "report.html").as_uri())
    yield browser
    assert browser.get_log("browser") == []
    assert browser.title == "run"


def sorted_by(page, column):
    """Clicks a column's name, and returns its cells from the top."""
    headers = page.find_elements(By.XPATH, f"{CASES}//th")
    index = [header.text for header in headers].index(column)
    headers[index].find_element(By.TAG_NAME, "button").click()
    return [cell.text for cell in page.find_elements(By.XPATH, f"{CASES}//td[{index + 1}]")]


def test_the_result_and_every_warning_come_first(page, run):
    lines = run[1].splitlines()
    printed = {line.removeprefix("warning: ") for line in lines if line.startswith("warning: ")}
    warnings = page.find_elements(By.CSS_SELECTOR, ".warnings li")
    assert len(printed) >= 2
    assert {item.text for item in warnings} == printed
    result = page.find_element(By.TAG_NAME, "dd")
    assert result.text.startswith("dice 0.")
    assert result.text in run[1]
    height = page.execute_script("return innerHeight")
    assert result.rect["y"] < warnings[0].rect["y"] < warnings[-1].rect["y"] < height


def test_all_cases_are_listed_and_sort_both_ways(page):
    assert sorted_by(page, "name") == [MARKUP, "case 9", "case 10", "case 100"]
    rising = [float(text) for text in sorted_by(page, "dice")]
    assert rising == sorted(set(rising))
    assert [float(text) for text in sorted_by(page, "dice")] == rising[::-1]


def test_undefined_scores_sort_last(page):
    cell = page.find_element(By.XPATH, f"{CASES}//tr[2]/td[2]")
    page.execute_script("arguments[0].dataset.value = 'nan'; arguments[0].innerText = 'none'", cell)
    for _ in range(2):
        assert sorted_by(page, "dice")[-1] == "none"


def test_slices_name_their_plane_and_sides(page):
    figures = page.find_elements(By.XPATH, "//figure[.//img]")
    assert len(figures) == 4
    for figure in figures:
        plane = figure.find_element(By.TAG_NAME, "small").text.split()[0]
        picture = figure.find_element(By.CLASS_NAME, "picture")
        assert picture.find_element(By.TAG_NAME, "img").get_property("naturalWidth") > 0
        letters = picture.find_elements(By.TAG_NAME, "i")
        across = sorted(letters, key=lambda letter: letter.rect["x"])
        down = sorted(letters, key=lambda letter: letter.rect["y"])
        sides = across[0].text + across[-1].text + down[0].text + down[-1].text
        assert sides == {"axial": "RLAP", "coronal": "RLSI", "sagittal": "APSI"}[plane]


def test_the_page_fits_a_phone(page):
    page.set_window_size(500, 800)
    assert page.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    page.set_window_size(1200, 900)
