from quiclab import components


def test_the_npm_lock_suits_debian_12s_npm_and_any_mirror():
    """npm 9 can't apply an override to `latest`; in a new lock, write the pinned version there."""
    lock = (components.ROOT / "hosts" / "browser" / "package-lock.json").read_text()
    assert '"latest"' not in lock
    assert '"resolved"' not in lock
