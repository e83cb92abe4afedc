"""Signing in, and what each kind of token is shown. The watch fails a test whose page asks for more and is refused."""

import re

from playwright.sync_api import expect

from browser import button, card

RUN_BUTTONS = re.compile("Optimize|Clean up")


def test_signing_in_and_out(page, server, watch):
    watch.tolerated.append("401")
    page.goto(server.url)
    field = page.get_by_label("Bearer token")
    expect(field).to_be_focused()
    for token, complaint in [("wrong", "does not accept this token"), ("n€ token", "printable ASCII")]:
        field.fill(token)
        field.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(complaint)

    field.fill(server.tokens["reader"])
    field.press("Enter")
    expect(card(page, "Totals")).to_be_visible()
    page.reload()
    expect(card(page, "Totals")).to_be_visible()
    assert page.context.cookies() == []
    assert page.evaluate("localStorage.length") == 0

    button(page, "Sign out").click()
    expect(field).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0


def test_a_linked_token_leaves_the_address_and_the_history(page, server):
    token = server.tokens["operator"]
    addresses = []
    page.on("request", lambda request: addresses.append(request.url))
    page.goto(f"{server.url}/ui/#token={token}")
    page.get_by_role("link", name="Operations").click()
    expect(card(page, "History")).to_be_visible()
    addresses += page.evaluate("navigation.entries().map((entry) => entry.url)")
    assert not [address for address in addresses if token in address]


def test_a_revoked_token_returns_to_signing_in(page, server, visit, watch):
    watch.tolerated.append("401")
    visit("main", "leaver")
    expect(card(page, "Totals")).to_be_visible()
    server.revoke("leaver")
    expect(page.get_by_role("alert")).to_contain_text("Sign in again")
    expect(card(page, "Totals")).to_have_count(0)


def test_a_reader_sees_health_and_can_change_nothing(page, visit):
    visit("main", "reader")
    expect(card(page, "Totals")).to_be_visible()
    expect(card(page, "Autopilot")).to_contain_text("Off")
    expect(card(page, "Autopilot").locator("button")).to_have_count(0)
    expect(card(page, "Savings")).to_have_count(0)
    expect(page.get_by_role("navigation")).to_have_text("Overview")
    expect(page.get_by_role("button", name=RUN_BUTTONS)).to_have_count(0)

    page.get_by_role("link", name="shop:orders").click()
    expect(card(page, "File sizes")).to_be_visible()
    expect(card(page, "Past runs")).to_have_count(0)
    expect(page.get_by_role("button", name=RUN_BUTTONS)).to_have_count(0)

    visit("main/operations", "reader")
    expect(page.get_by_role("main")).to_contain_text("You may not see this")
    visit("lake", "reader")
    expect(page.get_by_role("main")).to_contain_text("No such graph")


def test_a_maintainer_sees_operations_and_no_health(page, visit):
    visit("main", "maintainer")
    expect(page.get_by_role("main")).to_contain_text("may not read tables")
    expect(card(page, "Savings")).to_be_visible()
    expect(page.get_by_role("button", name=RUN_BUTTONS)).to_have_text(["Optimize all…"])
    button(page, "Settings…").click()
    expect(page.get_by_label("Time window")).to_be_visible()
    expect(page.get_by_label("Also clean up")).to_have_count(0)


def test_a_reclaimer_may_only_clean_up(page, visit):
    visit("main", "reclaimer")
    expect(page.get_by_role("button", name=RUN_BUTTONS)).to_have_text(["Clean up all…"])
    expect(card(page, "Autopilot")).to_have_count(0)
    page.get_by_role("link", name="Operations").click()
    expect(card(page, "In progress")).to_contain_text("Nothing is running")


def test_a_confined_actor_has_buttons_only_on_its_tables(page, visit, watch):
    visit("main", "confined")
    expect(card(page, "Tables").get_by_role("link")).to_have_text(["shop:broken", "shop:orders", "shop:tidy"])
    expect(page.get_by_role("button", name=RUN_BUTTONS)).to_have_count(0)
    expect(page.get_by_role("switch")).to_have_count(0)
    page.get_by_role("link", name="shop:orders").click()
    expect(page.get_by_role("button", name=RUN_BUTTONS)).to_have_text(["Optimize…"])

    watch.tolerated.append("403")
    visit("main/tables/archive:year2000", "confined")
    expect(page.get_by_role("main")).to_contain_text("You may not see this")


def test_an_actor_without_grants_is_told_so(page, visit):
    visit("main", "nobody")
    expect(page.get_by_role("main")).to_contain_text("Nothing to show")


def test_it_works_behind_a_path_prefix(page, server):
    def proxy(route):
        assert route.request.url.startswith(f"{server.url}/team/")
        route.fulfill(response=route.fetch(url=route.request.url.replace("/team/", "/", 1)))

    page.route("**", proxy)
    page.goto(f"{server.url}/team/ui/#token={server.tokens['reader']}")
    page.get_by_role("link", name="shop:orders").click()
    expect(card(page, "Health")).to_contain_text(f"--target {server.url}/team --graph main")
    page.unroute_all(behavior="ignoreErrors")
