from playwright.sync_api import expect

from browser import button, card
from server import fragment


def tab_to(page, target):
    expect(target).to_be_enabled()
    for _ in range(60):
        page.keyboard.press("Tab")
        if target.evaluate("target => target === document.activeElement"):
            expect(target).to_have_css("outline-style", "solid")
            return
    raise AssertionError(f"Tab never reaches {target}")


def test_a_table_is_found_and_optimized_by_keyboard(page, server):
    fragment(server.lake, ("keys", "typed"), appends=3)
    server.survey("lake")
    page.goto(f"{server.url}/ui/#/lake")
    expect(page.get_by_label("Bearer token")).to_be_focused()
    page.keyboard.type(server.tokens["operator"] + "\n")
    expect(card(page, "Tables")).to_be_visible()
    tab_to(page, page.get_by_role("link", name="Skip to the content"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("main")).to_be_focused()

    tab_to(page, page.get_by_label("Search tables"))
    page.keyboard.type("typed")
    expect(card(page, "Tables").get_by_role("link")).to_have_text(["keys:typed"])
    tab_to(page, page.get_by_role("link", name="keys:typed"))
    page.keyboard.press("Enter")

    tab_to(page, button(page, "Optimize…"))
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog").get_by_role("heading")).to_be_focused()
    page.keyboard.press("Escape")
    expect(button(page, "Optimize…")).to_be_focused()
    page.keyboard.press("Space")
    tab_to(page, button(page, "Optimize"))
    page.keyboard.press("Enter")
    expect(card(page, "Tables")).to_contain_text("Optimized")
    expect(page.get_by_role("main")).to_be_focused()


def test_new_data_leaves_the_focus_and_typed_text_alone(page, server, visit):
    fragment(server.main, ("moving", "a"), appends=2)
    fragment(server.main, ("moving", "b"), appends=0)
    server.survey("main")
    visit("main")
    search = page.get_by_label("Search tables")
    search.press_sequentially("moving")
    names = card(page, "Tables").get_by_role("link")
    expect(names).to_have_text(["moving:a", "moving:b"])
    expect(search).to_be_focused()

    names.last.focus()
    fragment(server.main, ("moving", "b"), appends=6)
    server.survey("main")
    expect(names).to_have_text(["moving:b", "moving:a"])
    expect(names.first).to_be_focused()
    expect(search).to_have_value("moving")
