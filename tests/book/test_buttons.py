from types import SimpleNamespace

import pytest

from book.extensions.buttons import launch_the_copy, turn_on


@pytest.mark.parametrize(
    ("url", "repository", "binder"),
    [
        ("", False, False),
        ("https://github.com/example/example", True, True),
        ("https://gitlab.example.org/example/example", True, False),
    ],
)
def test_the_repositorys_address_turns_on_the_buttons(url, repository, binder):
    options = {"repository_url": url, "launch_buttons": {}}
    turn_on(None, SimpleNamespace(html_theme_options=options))
    assert options.get("use_repository_button", False) == repository
    assert ("binderhub_url" in options["launch_buttons"]) == binder


def test_binder_opens_the_students_copy():
    binder = "https://mybinder.org/v2/gh/example/notebooks/main?urlpath=lab/tree"
    button = {"url": f"{binder}/notebooks/lab_sites.ipynb"}
    context = {
        "header_buttons": [{"type": "link"}, {"label": "launch-buttons", "buttons": [button]}]
    }
    launch_the_copy(None, "notebooks/lab_sites", "page.html", context, None)
    assert button["url"] == f"{binder}/lab/lab_sites.ipynb"
