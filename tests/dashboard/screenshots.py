"""Makes a small lake, works on it, and saves a picture of each page and dialog in the directory that is named."""

import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page, expect

from browser import button, card, chromium
from server import EXPIRING, Server, fragment

# Each is a name, its appends, its partitions, and the rows of one append.
TABLES = [
    ("web.page_views", 16, 14, 9000),
    ("sales.orders", 9, 7, 6000),
    ("sales.payments", 7, 4, 4000),
    ("iot.sensor_readings", 4, 3, 20000),
    ("crm.customers", 1, 0, 30000),
    ("finance.ledger", 1, 0, 50000),
]


def fill(server: Server) -> None:
    for name, appends, partitions, rows in TABLES:
        namespace, table = name.split(".")
        fragment(server.lake, (namespace, table), appends, partitions, rows, EXPIRING if namespace == "sales" else None)


def shoot(page: Page, path: Path) -> None:
    expect(page.get_by_label("Loading")).to_have_count(0)
    page.screenshot(path=path, full_page=page.get_by_role("dialog").count() == 0)


def tour(page: Page, server: Server, run: str, directory: Path, variant: str) -> None:
    def save(name: str) -> None:
        shoot(page, directory / f"{name}-{variant}.png")

    def save_dialog(name: str, opener: str, ready: str) -> None:
        button(page, opener).click()
        expect(button(page, ready)).to_be_enabled()
        save(name)
        page.keyboard.press("Escape")

    page.goto(f"{server.url}/ui/#/lake")
    page.get_by_label("Bearer token").fill(server.tokens["operator"])
    save("sign-in")
    page.keyboard.press("Enter")
    expect(card(page, "Totals")).to_be_visible()
    save("overview")
    save_dialog("autopilot", "Settings…", "Save")
    save_dialog("optimize", "Optimize all…", "Optimize")
    save_dialog("cleanup", "Clean up all…", "Delete for good")
    for name, route, ready in [
        ("table", "lake/tables/sales:orders", "Health"),
        ("operations", "lake/operations", "History"),
        ("operation", f"lake/operations/{run}", "Record"),
        ("empty", "quiet", "Totals"),
    ]:
        page.goto(f"{server.url}/ui/#/{route}")
        expect(card(page, ready)).to_be_visible()
        save(name)


def main(directory: Path) -> None:
    expect.set_options(timeout=60_000)
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        server = Server(Path(scratch))
        try:
            fill(server)
            run = server.run("lake", "optimize")["operation_id"]
            server.run("lake", "cleanup", "--confirm")
            # Its first look finds nothing to do, and the next is an hour later, so the new files stay.
            server.call("/graphs/lake/autopilot", {"enabled": True, "every_seconds": 3600}, "PUT")
            page = browser.new_page()
            page.goto(f"{server.url}/ui/#token={server.tokens['operator']}")
            page.get_by_label("Graph", exact=True).select_option("lake")
            expect(card(page, "Autopilot")).to_contain_text(", last ")
            page.close()
            fill(server)
            server.survey("lake")
            for size, width, height in [("desktop", 1280, 800), ("phone", 390, 800)]:
                for dark in (False, True):
                    page = browser.new_page(viewport={"width": width, "height": height})
                    page.emulate_media(color_scheme="dark" if dark else "light")
                    tour(page, server, run, directory, f"{size}-{'dark' if dark else 'light'}")
                    page.close()
        finally:
            server.stop()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
