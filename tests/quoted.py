"""The guide's text, for tests of the figures that it quotes."""

from pathlib import Path

GUIDE = Path(__file__).parents[1] / "book/guide"


def assert_quoted(page, *phrases):
    """Require each phrase in a page, wherever its lines are broken."""
    text = " ".join((GUIDE / f"{page}.md").read_text("utf-8").split())
    for phrase in phrases:
        assert " ".join(phrase.split()) in text, f"{page}.md should say: {phrase}"
