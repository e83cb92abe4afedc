"""Optimizing, cleaning up, cancelling, and the autopilot."""

import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from playwright.sync_api import expect

from browser import button, card
from server import EXPIRING, fragment


@pytest.fixture
def table(server, request):
    """The key of a new table of the lake, which has three small files."""
    name = re.sub(r"\W", "_", request.node.name)
    fragment(server.lake, ("db", name), appends=3)
    return f"db:{name}"


def runs_on(server, key):
    operations = server.call("/graphs/lake/operations")["operations"]
    return [operation for operation in operations if operation["request"].get("tables") == [key]]


def verdict(page):
    return page.locator(".page-head").get_by_role("status")


def preview_optimize(page, visit, key):
    visit(f"lake/tables/{key}")
    button(page, "Optimize…").click()
    expect(page.get_by_role("dialog")).to_contain_text("3 → 1")


def test_repeated_clicks_start_one_optimize(page, server, visit, table):
    preview_optimize(page, visit, table)
    assert runs_on(server, table) == []
    button(page, "Optimize").evaluate("button => { button.click(); button.click(); button.click() }")
    expect(verdict(page)).to_have_text("Succeeded")
    assert len(runs_on(server, table)) == 1

    page.get_by_role("link", name=table).click()
    button(page, "Optimize…").click()
    expect(page.get_by_role("dialog")).to_contain_text("Nothing to optimize")
    expect(button(page, "Optimize")).to_be_disabled()


@pytest.mark.parametrize("lookup_lost_too", [False, True])
def test_a_lost_answer_starts_one_optimize(page, server, visit, watch, table, lookup_lost_too):
    def lose_answer(route):
        route.fetch()
        route.abort()

    watch.tolerated.append("ERR_FAILED")
    preview_optimize(page, visit, table)
    page.route("**/operations/optimize", lose_answer, times=1)
    if lookup_lost_too:
        page.route("**/history/*", lose_answer, times=1)
    button(page, "Optimize").click()
    if lookup_lost_too:
        expect(page.get_by_role("dialog")).to_contain_text("not known whether this went through")
        button(page, "Try again").click()
    expect(verdict(page)).to_have_text("Succeeded")
    assert len(runs_on(server, table)) == 1


def test_ids_follow_the_servers_clock(page, visit, table):
    page.clock.set_system_time(datetime.now(UTC) + timedelta(hours=3))
    preview_optimize(page, visit, table)
    button(page, "Optimize").click()
    expect(verdict(page)).to_have_text("Succeeded")


def test_a_cleanup_deletes_only_once_it_is_confirmed(page, server, visit):
    table = fragment(server.lake, ("db", "aged"), appends=3, properties=EXPIRING)
    old_file = Path(table.snapshots()[0].manifest_list.removeprefix("file://"))
    visit("lake/tables/db:aged")
    button(page, "Clean up…").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("deletes files for good")
    expect(dialog).to_contain_text("Snapshots to expire2")
    assert old_file.exists()

    button(dialog, "Delete for good").dblclick()
    expect(verdict(page)).to_have_text("Succeeded")
    expect(card(page, "Totals")).to_contain_text("Snapshots expired2")
    assert not old_file.exists()
    assert [run["request"]["confirm"] for run in runs_on(server, "db:aged")] == [True, False]


def test_a_whole_catalog_is_optimized_and_cleaned_up(page, server, visit):
    fragment(server.lake, ("db", "whole"), appends=3, properties=EXPIRING)
    for opener, confirmer, outcome in [
        ("Optimize all…", "Optimize", "Optimized"),
        ("Clean up all…", "Delete for good", "Cleaned"),
    ]:
        visit("lake")
        button(page, opener).click()
        button(page, confirmer).click()
        expect(verdict(page)).to_have_text("Succeeded")
        expect(page.get_by_role("row", name="db:whole")).to_contain_text(outcome)
    assert len(server.lake.load_table("db.whole").snapshots()) == 1


def test_a_live_run_holds_its_slot_and_is_cancelled(page, server, visit, watch, table):
    watch.tolerated.append("429")
    fragment(server.lake, ("db", "zz_last"), appends=2)
    visit("lake/operations")
    button(page, "Optimize all…").click()
    with server.lake_locked():
        button(page, "Optimize").click()
        expect(card(page, "Progress")).to_contain_text(re.compile(r"\d+ of \d+ tables"))
        run = page.url

        page.get_by_role("navigation").get_by_role("link", name="Operations").click()
        button(page, "Clean up all…").click()
        expect(page.get_by_role("dialog")).to_contain_text("Another operation is in the way")
        expect(button(page, "Delete for good")).to_be_disabled()
        page.keyboard.press("Escape")

        live = card(page, "In progress")
        expect(live.get_by_role("progressbar")).to_be_visible()
        button(live, "Cancel…").click()
        button(page, "Cancel the operation").click()
        expect(live).to_contain_text("Cancelling")
    expect(live).to_contain_text("Nothing is running")
    newest = card(page, "History").get_by_role("link").first
    expect(newest).to_have_attribute("href", run[run.index("#") :])
    newest.click()
    expect(page.get_by_role("main")).to_contain_text(re.compile("cancelled by operator", re.IGNORECASE))
    expect(verdict(page).locator(".good")).to_have_count(0)


def test_the_autopilot_is_set_up_and_switched(page, server, visit, watch, table):
    watch.tolerated.append("400")
    visit("lake")
    switch = page.get_by_role("switch", name="Autopilot")
    expect(switch).not_to_be_checked()
    button(page, "Settings…").click()
    page.get_by_label("Seconds between looks").fill("1")
    page.get_by_label("Daily budget in GiB").fill("1.5")
    page.get_by_label("Time window").fill("nights")
    button(page, "Save and turn on").click()
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("The server refused")

    fragment(server.lake, tuple(table.split(":")), appends=8, partitions=8)
    closed = f"{datetime.now(UTC) + timedelta(hours=2):%H}:00-{datetime.now(UTC) + timedelta(hours=3):%H}:00"
    page.get_by_label("Time window").fill(closed)
    button(page, "Save and turn on").click()
    expect(switch).to_be_checked()
    expect(card(page, "Autopilot").locator(".notice")).to_contain_text("window")
    expect(card(page, "Autopilot")).to_contain_text(table)

    switch.click()
    expect(switch).not_to_be_checked()
    switch.dblclick()
    expect(switch).to_be_checked()
    status = server.call("/graphs/lake/autopilot")
    assert (status["every_seconds"], status["daily_bytes"], status["window"]) == (1, 3 << 29, closed)

    button(page, "Settings…").click()
    page.get_by_label("Time window").fill("")
    page.get_by_label("Also clean up").check()
    button(page, "Save").click()
    expect(card(page, "Autopilot")).to_contain_text("Cleanupon")
    visit(f"lake/operations?table={table}")
    expect(card(page, "History")).to_contain_text("Automatic, as operator")

    visit("lake")
    switch.click()
    expect(switch).not_to_be_checked()
    # Its settings would delete files, so the switch asks first.
    switch.click()
    expect(page.get_by_label("Also clean up")).to_be_checked()
    assert not server.call("/graphs/lake/autopilot")["enabled"]
    visit("lake/operations")
    expect(card(page, "In progress")).to_contain_text("Nothing is running")
