"""The built-in sites. Liu et al. don't list their 18, so ours only stand in for them."""

from typing import NamedTuple


class Recipe(NamedTuple):
    """Counts, and each kind's kilobytes in all."""

    html_kb: int
    images: int
    image_kb: int
    styles: int
    style_kb: int
    scripts: int
    script_kb: int
    fonts: int  # of 31 KB
    origins: int
    chain: int  # scripts that load one another; the last one asks for half of the images

    @property
    def requests(self) -> int:
        return 1 + self.images + self.styles + self.scripts + self.fonts

    @property
    def size_bytes(self) -> int:
        return 1000 * (
            self.html_kb + self.image_kb + self.style_kb + self.script_kb + 31 * self.fonts
        )


SAIF = Recipe(4, 12, 797, 2, 48, 1, 3, 1, 1, 0)

STAND_INS = {
    "note": Recipe(6, 1, 12, 1, 4, 0, 0, 0, 1, 0),
    "search": Recipe(20, 3, 25, 1, 12, 2, 60, 0, 1, 0),
    "login": Recipe(8, 2, 30, 2, 40, 4, 120, 1, 2, 3),
    "manual": Recipe(60, 6, 90, 2, 45, 2, 50, 1, 1, 0),
    "blog": Recipe(25, 8, 320, 2, 50, 3, 70, 1, 2, 0),
    "wiki": Recipe(140, 24, 260, 2, 70, 4, 160, 0, 2, 2),
    "icons": Recipe(30, 200, 400, 1, 15, 1, 10, 0, 1, 0),
    "poster": Recipe(6, 1, 1200, 1, 8, 0, 0, 1, 1, 0),
    "forum": Recipe(70, 60, 300, 3, 90, 6, 240, 1, 3, 2),
    "webmail": Recipe(8, 10, 60, 2, 110, 12, 900, 2, 2, 6),
    "university": Recipe(45, 22, 900, 5, 140, 9, 300, 2, 4, 0),
    "maps": Recipe(8, 64, 1000, 1, 40, 5, 500, 1, 5, 4),
    "shop": Recipe(110, 90, 1100, 4, 160, 16, 560, 2, 5, 3),
    "dashboard": Recipe(8, 14, 120, 6, 200, 70, 1500, 2, 2, 8),
    "gallery": Recipe(15, 30, 3000, 1, 20, 2, 40, 1, 2, 0),
    "social": Recipe(90, 120, 1700, 5, 220, 30, 1000, 1, 4, 5),
    "news": Recipe(180, 150, 1900, 8, 260, 45, 1200, 4, 12, 4),
    "portal": Recipe(220, 300, 3200, 10, 320, 60, 1500, 3, 20, 7),
}

RECIPES = {"saif": SAIF, **STAND_INS}
