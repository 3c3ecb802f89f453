import pytest


@pytest.fixture(scope="session")
def browser_page(tmp_path_factory):
    from tests.support.browser import open_browser  # Selenium is slow to import.

    with open_browser(tmp_path_factory.mktemp("downloads")) as page:
        yield page


@pytest.fixture
def page(browser_page):
    yield browser_page
    browser_page.driver.get("about:blank")
