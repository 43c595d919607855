"""Turn on the repository and launch buttons once ``repository: url`` is set in ``_config.yml``."""

from typing import Any
from urllib.parse import urlparse

#: Binder builds an environment from environment.yml, for repositories on these hosts.
BINDER_HOSTS = ("github.com", "gitlab.com")


def turn_on(app: Any, config: Any) -> None:
    options = config.html_theme_options
    if not (url := options.get("repository_url")):
        return
    options.update(use_repository_button=True, use_issues_button=True, use_edit_page_button=True)
    if urlparse(url).hostname in BINDER_HOSTS:
        options["launch_buttons"].update(
            binderhub_url="https://mybinder.org", notebook_interface="jupyterlab"
        )


def launch_the_copy(app: Any, page: str, template: str, context: Any, doctree: Any) -> None:
    """Have Binder open the student's copy, which ``postBuild`` makes, and not the original."""
    for group in context.get("header_buttons", []):
        if group.get("label") == "launch-buttons":
            for button in group["buttons"]:
                button["url"] = button["url"].replace("=lab/tree/notebooks/", "=lab/tree/lab/")


def setup(app: Any) -> dict[str, bool]:
    app.connect("config-inited", turn_on)
    app.connect("html-page-context", launch_the_copy, priority=900)  # after the theme adds it
    return {"parallel_read_safe": True}
