"""What each page shows."""

import re

import pytest
from playwright.sync_api import expect

from browser import button, card, scrolls_sideways
from server import fragment


def test_the_overview_searches_sorts_and_pages(page, visit):
    visit("main")
    expect(card(page, "Totals")).to_contain_text("1 blocked")
    tables = card(page, "Tables")
    names = tables.get_by_role("link")
    expect(names).to_have_count(25)
    expect(names.first).to_have_text("shop:broken")

    button(tables, "Table").click()
    expect(names.first).to_have_text("archive:year2000")
    button(tables, "Next").click()
    expect(names.first).to_have_text("archive:year2025")
    button(tables, "Previous").click()
    expect(names.first).to_have_text("archive:year2000")

    page.get_by_label("Search tables").fill("SHOP.")
    expect(names).to_have_text(["shop:broken", "shop:orders", "shop:tidy"])
    button(tables, "Table").click()
    expect(names).to_have_text(["shop:tidy", "shop:orders", "shop:broken"])
    expect(tables.locator("[aria-sort=descending]")).to_have_text("Table")

    names.first.click()
    expect(card(page, "Health")).to_contain_text("Nothing to improve")
    page.go_back()
    expect(names).to_have_text(["shop:tidy", "shop:orders", "shop:broken"])
    page.get_by_label("Search tables").fill("absent")
    expect(tables).to_contain_text("No table matches")


def test_a_table_shows_why_it_scores_as_it_does(page, server, visit):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit("main/tables/shop:orders")
    expect(card(page, "Health")).to_contain_text("50 data files could be 5.")
    expect(page.get_by_role("img", name="50 of 50 data files are small")).to_be_visible()
    expect(card(page, "Worst partitions").locator("tbody tr")).to_have_count(5)
    expect(card(page, "Worst partitions")).to_contain_text("day=2026-03-01")
    expect(card(page, "Snapshots").locator("tbody tr")).to_have_count(10)
    expect(card(page, "Rules")).to_contain_text("From the rule */*.orders")
    expect(card(page, "Past runs")).to_contain_text("No runs yet")

    button(page, "Copy").click()
    expect(button(page, "Copied")).to_be_visible()
    command = f"graphkeep optimize --tables shop:orders --target {server.url} --graph main"
    assert page.evaluate("navigator.clipboard.readText()") == command


@pytest.mark.parametrize("name", ["<script>", "<img src=x onerror=alert(1)>", "a b+c%2F#d?e&'\""])
def test_names_stay_text(page, server, visit, name):
    fragment(server.main, ("odd", name), appends=2)
    key = "odd:" + name.replace("%", "%25")
    server.survey("main")
    visit("main?search=odd")
    page.get_by_role("link", name=key).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(key)
    button(page, "Optimize…").click()
    expect(page.get_by_role("dialog").get_by_role("link")).to_have_text(key)
    button(page, "Optimize").click()
    expect(card(page, "Tables")).to_contain_text("Optimized")
    card(page, "Tables").get_by_role("link", name=key).click()
    expect(card(page, "Past runs")).to_contain_text("2 → 1")
    expect(page.locator("body script, main img")).to_have_count(0)


def test_a_failed_table_spoils_a_run_that_succeeded(page, server, visit):
    fragment(server.main, ("runs", "fine"), appends=2)
    run = server.run("main", "optimize", "--tables", "runs.fine,shop.broken,shop.tidy")
    assert run["state"] == "succeeded"
    visit("main/operations?table=runs.fine")
    row = card(page, "History").locator("tbody tr")
    expect(row).to_contain_text("1 table failed")
    expect(row.locator(".good")).to_have_count(0)

    row.get_by_role("link").click()
    expect(page.locator(".page-head").get_by_role("status")).to_have_text("1 table failed")
    outcomes = page.get_by_role("table", name="Outcomes").locator("tbody tr")
    expect(outcomes).to_have_text([re.compile("shop:broken.*min-input-files.*Failed"), re.compile("runs:fine.*2 → 1")])
    page.get_by_text("1 table with nothing to do").click()
    expect(page.get_by_role("link", name="shop:tidy")).to_be_visible()
    temporal = f"{server.call('/session')['workflows_url']}/{run['operation_id']}"
    expect(page.get_by_role("link", name="Open in Temporal")).to_have_attribute("href", temporal)


def test_the_history_filters_and_pages(page, server, visit):
    fragment(server.main, ("runs", "often"), appends=1)
    for _ in range(3):
        server.run("main", "optimize", "--tables", "runs.often")
    server.run("main", "cleanup")
    # Smaller pages spare the test twenty runs.
    page.route("**/history?*", lambda route: route.continue_(url=route.request.url.replace("limit=20", "limit=2")))
    visit("main/operations")
    history = card(page, "History")
    runs = history.get_by_role("link")
    expect(runs).to_have_text(["Cleanup preview", "Optimize"])
    history.get_by_label("Kind").select_option("optimize")
    expect(runs).to_have_text(["Optimize", "Optimize"])
    with page.expect_response(re.compile("table=runs.often")):
        history.get_by_label("Table", exact=True).fill("runs.often")
    expect(history.locator("tbody .note")).to_have_text(["runs.often", "runs.often"])
    button(history, "Next").click()
    expect(runs).to_have_count(1)
    history.get_by_label("State").select_option("failed")
    expect(history).to_contain_text("No operation matches")


def test_savings_are_charted(page, server, visit):
    fragment(server.main, ("runs", "saver"), appends=4)
    server.run("main", "optimize", "--tables", "runs.saver")
    saved = sum(step["files_saved"] for step in server.call("/graphs/main/savings")["steps"])
    assert saved >= 3
    visit("main")
    chart = page.get_by_role("img", name=f"{saved} files saved")
    for period, steps in [("week", 28), ("hour", 60)]:
        page.get_by_label("Period").select_option(period)
        expect(chart.locator(".column")).to_have_count(steps)
    page.get_by_text("Show as a table").click()
    expect(page.get_by_role("table", name="Savings")).to_be_visible()


def test_the_picker_leads_to_a_graph_where_nothing_has_run(page, visit):
    visit("main/operations")
    page.get_by_label("Graph", exact=True).select_option("quiet")
    expect(card(page, "History")).to_contain_text("No operations yet")
    page.get_by_role("link", name="Overview").click()
    expect(card(page, "Savings")).to_contain_text("No runs in this period")
    page.evaluate("history.go(-2)")
    expect(page.get_by_label("Graph", exact=True)).to_have_value("main")


def test_addresses_that_lead_nowhere(page, visit, watch):
    watch.tolerated.append("404")
    for route, words in [
        ("main/tables/shop:absent", "Not found"),
        ("main/operations/01JC0000000000000000000000", "No such operation"),
        ("main/%zz", "No such page"),
    ]:
        visit(route)
        expect(page.get_by_role("main")).to_contain_text(words)


def test_nothing_scrolls_sideways_on_a_phone(page, server, visit):
    name = "long_" * 20
    fragment(server.main, ("runs", name), appends=2)
    run = server.run("main", "optimize", "--tables", f"runs.{name}")
    fragment(server.main, ("runs", name), appends=2)
    page.set_viewport_size({"width": 340, "height": 700})
    for route in ["main", "main/operations", f"main/operations/{run['operation_id']}", f"main/tables/runs:{name}"]:
        visit(route)
        expect(page.get_by_role("table").first).to_be_visible()
        expect(page.get_by_label("Loading")).to_have_count(0)
        assert not scrolls_sideways(page), route
    button(page, "Optimize…").click()
    expect(page.get_by_role("dialog").get_by_role("table")).to_be_visible()
    assert not scrolls_sideways(page)
